"""PostgreSQL. A role needs rights on our tables, and on no view or function of the server's."""

import math
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from django.db import DatabaseError, OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper

from ... import conf
from ...core.errors import Refused, Unreachable, WorkerUnavailable
from ...core.forks import PerProcess
from . import citus
from .dialect import Dialect, Fault, Settings
from .identity import UNKNOWN_SERVER, Identity
from .read_timeout import read_timeout
from .session import Params, Session

_MARK = "/* django_snowflake */"  # Tells our statements apart in pg_stat_activity.
_QUEUES = 8  # At most this many of our commits wait for a synchronous standby at once.
_queue = PerProcess(lambda: secrets.randbelow(_QUEUES))

# pg_control_checkpoint() also has the timeline, but is out of date just after a promotion.
_TIMELINE = (
    "concat('server ', (SELECT system_identifier FROM pg_control_system()), ' timeline ', CASE "
    "WHEN pg_is_in_recovery() THEN '' ELSE left(pg_walfile_name(pg_current_wal_lsn()), 8) END)"
)
_STARTED = "(EXTRACT(EPOCH FROM pg_postmaster_start_time()) * 1000000)::bigint"
# Ways to ask which server this is, whether it has replayed a log, and when it started. Hosted and
# compatible databases may lack those functions or forbid them, so each way asks for less.
_SERVER_SIGNS = [
    f"{server}, {started}"
    for server in (
        f"{_TIMELINE}, pg_last_wal_replay_lsn() IS NOT NULL",
        f"'{UNKNOWN_SERVER}', false",
    )
    for started in (_STARTED, "''")
]
_UNSUPPORTED = ("0A000", "42501", "42883", "55000")
_first_way_that_works: dict[str, int] = {}  # By alias.


class PostgreSQL(Dialect):
    now = "SELECT EXTRACT(EPOCH FROM clock_timestamp()) * 1000"
    codes: Mapping[object, Fault] = {
        "25006": "read-only",
        "3F000": "schema",
        "40001": "conflict",
        "40P01": "conflict",
        "42501": "denied",
        "42P01": "missing",
        "53100": "full",
    }
    phrases: Mapping[str, Fault] = {
        "authentication failed": "password",
        "no password supplied": "password",
        "too many clients": "crowded",
        "too many connections": "crowded",
        "remaining connection slots": "crowded",
        "max_client_conn": "crowded",
    }

    def private_settings(self, settings: Settings, timeout: float) -> Settings:
        options = {"pool": None, "server_side_binding": False, "prepare_threshold": None}
        options = settings["OPTIONS"] | options | {"connect_timeout": max(2, math.ceil(timeout))}
        options.pop("cursor_factory", None)
        return settings | {"OPTIONS": options}

    def quote(self, table: str) -> str:
        # Without a schema, clients with different search_paths would each create a table.
        return super().quote(table if "." in table else f"public.{table}")

    def code(self, error: BaseException) -> object:
        return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)

    @contextmanager
    def connected(
        self, wrapper: BaseDatabaseWrapper, params: Settings, timeout: float
    ) -> Iterator[None]:
        with super().connected(wrapper, params, timeout), read_timeout(wrapper, timeout):
            yield


class PostgreSQLSession(Session):
    def begin(self) -> None:
        ((self._standbys, self._has_citus),) = self.read(
            "SELECT current_setting('synchronous_standby_names', true), "
            "to_regclass('pg_catalog.pg_dist_local_group') IS NOT NULL"
        )
        self._on_worker = self._has_citus and citus.is_worker(self)

    def open_table(self, table: str) -> None:
        if self._on_worker:
            citus.open_table(self, self.dialect.quote(table))

    def _create(self, table: str, sql: str) -> None:
        if self._on_worker:
            citus.share(self, self.dialect.quote(table), sql)
        else:
            self.write(sql)

    def _text(self, query: str) -> str:
        """The one value of a query, from the server that keeps our tables. It is "" for no row."""
        if self._on_worker:
            return citus.on_coordinator(self, query)
        return "".join(text for (text,) in self.read(query))

    def locate(self, table: str, schema: str) -> str:
        """A table that exists is used where it is, since a second one would start from nothing."""
        # A shard or a ticket server may lack that schema, and then uses public.
        fallback = schema if self.alias == conf.get().lease_database else "public"
        try:
            wanted, writable, in_public = self._text(
                f"SELECT concat(CASE WHEN to_regnamespace('\"{schema}\"') IS NOT NULL THEN "
                f"'{schema}' ELSE '{fallback}' END, '|', "
                "string_agg(nspname, ',' ORDER BY nspname) "
                "FILTER (WHERE has_table_privilege(c.oid, 'UPDATE')), '|', "
                "bool_or(nspname = 'public')) FROM pg_class c JOIN pg_namespace n "
                f"ON n.oid = relnamespace WHERE relname = '{table}' AND relkind = 'r'"
            ).split("|")
        except DatabaseError as error:
            if self.dialect.fault(error) != "denied":
                raise
            return table if self.exists(table) else f"{schema}.{table}"
        schemas = writable.split(",") if writable else []
        if wanted != "public" and {wanted, "public"} <= set(schemas):
            raise Refused(
                f"The database {self.alias!r} has a table {table} in both {wanted} and public, "
                "where releases before 1.2 put it, so processes may disagree. Stop them, keep the "
                "one that is in use, and drop the other. For tickets, then run `manage.py "
                "snowflake_ticket sync SEQUENCE --above N` past the numbers of both. If the one "
                "in public is another project's, revoke this role's UPDATE on it instead."
            )
        if wanted not in schemas:
            wanted = "public" if in_public == "t" else next(iter(schemas), wanted)
        return f"{wanted}.{table}"

    def identity(self, table: str) -> Identity | None:
        way = _first_way_that_works.get(self.alias, 0)
        while True:
            try:
                identity = self._identity(table, _SERVER_SIGNS[way])
            except DatabaseError as error:
                way += 1
                code = self.dialect.code(error.__cause__ or error)
                if code not in _UNSUPPORTED or way == len(_SERVER_SIGNS):
                    raise
            else:
                _first_way_that_works[self.alias] = way
                return identity

    def _identity(self, table: str, server_signs: str) -> Identity | None:
        quoted = self.dialect.quote(table)
        oid = citus.storage_oid() if self._has_citus else "t::oid"
        found = self._text(
            f"SELECT concat_ws('|', {server_signs}, pg_indexes_size(t) > 0, {oid}, "
            f"pg_relation_filepath({oid}), concat(current_setting('neon.timeline_id', true))) "
            f"FROM to_regclass('{quoted}') t WHERE t IS NOT NULL"
        )
        if not found:
            return None
        server, replayed, started, has_key, oid, path, branch = found.split("|")
        if has_key != "t":
            # pg_restore adds the key last. Until then two processes could insert the same row.
            raise WorkerUnavailable(
                f"The table {table} in the database {self.alias!r} has no primary key. If a "
                "restore is under way, wait for it. If one failed, run it again."
            )
        # A file is in a folder that has its database's OID as its name. TRUNCATE makes a new file.
        database, file = path.split("/")[-2:]
        marks = {"started": started, "file": file, "branch": branch and int(branch[:15], 16)}
        promoted = replayed == "t" and not server.endswith(" timeline 00000001")
        return Identity(
            f"{server} database {database} table {oid}",
            {name: int(value) for name, value in marks.items() if value != ""},
            promoted=promoted,
        )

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

    def _send(self, sql: str, params: Params) -> None:
        # The settings and the statement go in one message, which PostgreSQL runs as one
        # transaction. So a client that is paused holds no lock, and no setting is left behind on
        # a connection that pgbouncer gives to somebody else.
        cursor = self._cursor
        setup = (
            f"{_MARK} SET LOCAL synchronous_commit = on; "
            f"SET LOCAL statement_timeout = {math.ceil(self.timeout * 1000)}; "
        )
        if role := cursor.db.settings_dict["OPTIONS"].get("assume_role"):
            setup, params = setup + "SET LOCAL ROLE %s; ", [role, *params]
        cursor.execute(setup + sql, params)
        if cursor.db.Database.__name__ == "psycopg":  # psycopg2 is at the last result already.
            while cursor.nextset():
                pass
