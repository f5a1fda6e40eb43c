"""PostgreSQL. A role needs rights on our tables, and on no view or function of the server's."""

import math
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from django.db import DatabaseError, OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

from .. import conf
from ..core.errors import Unreachable
from ..core.forks import PerProcess
from . import citus
from .session import ErrorKind, Params, Session, Settings
from .watchdog import closing_in_full, read_timeout

_COMMENT = "/* django_snowflake */"  # Tells our statements apart in pg_stat_activity.
_IDLE = 0  # The transaction status of a connection that is in none.
_QUEUES = 8  # At most this many of our commits wait for a synchronous standby at once.
_queue = PerProcess(lambda: secrets.randbelow(_QUEUES))


class PostgreSQLSession(Session):
    vendor = "postgresql"
    now_sql = "SELECT EXTRACT(EPOCH FROM clock_timestamp()) * 1000"
    error_codes = {
        "25006": ErrorKind.READ_ONLY,
        "3F000": ErrorKind.NO_SCHEMA,
        "40001": ErrorKind.CONFLICT,
        "40P01": ErrorKind.CONFLICT,
        "42501": ErrorKind.DENIED,
        "42P01": ErrorKind.NO_TABLE,
        "53100": ErrorKind.DISK_FULL,
    }
    error_phrases = {
        "authentication failed": ErrorKind.PASSWORD,
        "no password supplied": ErrorKind.PASSWORD,
        "too many clients": ErrorKind.NO_CONNECTION,
        "too many connections": ErrorKind.NO_CONNECTION,
        "remaining connection slots": ErrorKind.NO_CONNECTION,
        "max_client_conn": ErrorKind.NO_CONNECTION,
    }

    def __init__(self, cursor: CursorWrapper, timeout: float) -> None:
        super().__init__(cursor, timeout)
        ((self._standbys, self.has_citus),) = self.read(
            "SELECT current_setting('synchronous_standby_names', true), "
            "to_regclass('pg_catalog.pg_dist_local_group') IS NOT NULL"
        )
        self._on_worker = self.has_citus and citus.is_worker(self)

    @staticmethod
    def private_settings(settings: Settings, timeout: float) -> Settings:
        options = {"pool": None, "server_side_binding": False, "prepare_threshold": None}
        options = settings["OPTIONS"] | options | {"connect_timeout": max(2, math.ceil(timeout))}
        options.pop("cursor_factory", None)
        return settings | {"OPTIONS": options}

    @classmethod
    @contextmanager
    def connect(
        cls, wrapper: BaseDatabaseWrapper, params: Settings, timeout: float
    ) -> Iterator[None]:
        with (
            super().connect(wrapper, params, timeout),
            closing_in_full(wrapper),
            read_timeout(wrapper, timeout),
        ):
            yield

    @classmethod
    @contextmanager
    def lent_cursor(
        cls, wrapper: BaseDatabaseWrapper, timeout: float
    ) -> Iterator[CursorWrapper | None]:
        driver = wrapper.connection
        is_psycopg3 = hasattr(driver, "pgconn")
        # psycopg holds its lock while it takes parameters from a generator, which may issue IDs.
        is_in_use = is_psycopg3 and (driver.lock.locked() or driver.pgconn.pipeline_status)
        if is_in_use or driver.info.transaction_status != _IDLE:
            yield None
            return
        # atomic() only turns autocommit off, and its transaction begins with its first query. So
        # until then, autocommit can be turned on without committing anything of the caller's.
        autocommit, driver.autocommit = driver.autocommit, True
        try:
            # Only a cursor that binds its parameters itself can send several statements at once.
            cursor = (
                cast("Any", wrapper).Database.ClientCursor(driver)
                if is_psycopg3
                else driver.cursor()
            )
            with CursorWrapper(cursor, wrapper) as lent:
                yield lent
        finally:
            if driver.info.transaction_status == _IDLE:  # Otherwise the connection gets closed.
                driver.autocommit = autocommit

    @staticmethod
    def is_intact(own: BaseDatabaseWrapper) -> bool:
        # A query would begin the transaction that atomic() has prepared. A broken one is not idle.
        return bool(own.connection.info.transaction_status == _IDLE)

    @classmethod
    def quote(cls, table: str) -> str:
        # Without a schema, clients with different search_paths would each create a table.
        return super().quote(table if "." in table else f"public.{table}")

    @staticmethod
    def error_code(error: BaseException) -> object:
        cause = error.__cause__ or error
        return getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)

    def qualified_name(self, table: str) -> str:
        """Use a table that exists where it is, since a second one would start from nothing."""
        schema = conf.get().schema
        try:
            found = self.read_text(
                "SELECT nspname FROM pg_namespace n LEFT JOIN pg_class c ON relnamespace = n.oid "
                f"AND relname = '{table}' AND relkind = 'r' "
                "AND (nspname = 'public' OR has_table_privilege(c.oid, 'UPDATE')) "
                f"WHERE c.oid IS NOT NULL OR nspname = '{schema}' "
                f"ORDER BY c.oid IS NULL, nspname <> '{schema}', nspname <> 'public', 1 LIMIT 1"
            )
        except DatabaseError as error:
            if self.error_kind(error) is not ErrorKind.DENIED:
                raise
            found = "public" if self.has_table(table) else schema
        return f"{found or 'public'}.{table}"

    def open_table(self, table: str) -> None:
        if self._on_worker:
            citus.open_table(self, self.quote(table))

    def create_table(self, table: str, sql: str) -> None:
        if self._on_worker:
            citus.share(self, self.quote(table), sql)
        else:
            self.write(sql)

    def read_text(self, query: str) -> str:
        """Return a query's one value, or "". With Citus, the coordinator is asked."""
        if self._on_worker:
            return citus.on_coordinator(self, query)
        return "".join(text for (text,) in self.read(query))

    def write(self, sql: str, params: Params = ()) -> bool:
        if self._on_worker:
            citus.check_durable(self)
        if not self._standbys:
            return super().write(sql, params)
        # A commit waits for a synchronous standby for ever, and keeps its locks and its connection
        # meanwhile. A wait for a lock does time out, so further tries cannot use up the server.
        queue = f"SELECT pg_advisory_xact_lock(1936617336, {_queue.get()}); "
        began = time.monotonic()
        try:
            return super().write(queue + sql, params)
        except OperationalError as error:
            if time.monotonic() < began + 0.9 * self.timeout:
                raise
            raise Unreachable(
                f"The database {self.alias!r} did not commit within {self.timeout:g} s. Its "
                f"commits wait for a synchronous standby ({self._standbys}). If that is down, "
                "bring it back, or take it out of synchronous_standby_names."
            ) from error

    def update_number(self, table: str, column: str, value: str, condition: str) -> int | None:
        self.write(f"UPDATE {table} SET {column} = {value} WHERE {condition} RETURNING {column}")
        rows = self._cursor.fetchall()
        return rows[0][0] if rows else None

    def _send(self, sql: str, params: Params) -> None:
        # The settings and the statement go in one message, which PostgreSQL runs as one
        # transaction. So a client that is paused holds no lock, and no setting is left behind on
        # a connection that pgbouncer gives to somebody else.
        cursor = self._cursor
        setup = (
            f"{_COMMENT} SET LOCAL synchronous_commit = on; "
            f"SET LOCAL statement_timeout = {math.ceil(self.timeout * 1000)}; "
        )
        if role := cursor.db.settings_dict["OPTIONS"].get("assume_role"):
            setup, params = setup + "SET LOCAL ROLE %s; ", [role, *params]
        else:  # A connection that is lent to us may have been given a tenant's role.
            setup += "SET LOCAL role TO DEFAULT; "
        cursor.execute(setup + sql, params)
        if cursor.db.Database.__name__ == "psycopg":  # psycopg2 is at the last result already.
            while cursor.nextset():
                pass
        if cursor.db.connection.info.transaction_status != _IDLE:
            raise OperationalError("a forked child has a transaction open on this connection")
