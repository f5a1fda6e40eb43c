"""What differs between the databases that can hold leases."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal
from urllib.parse import parse_qs, unquote, urlsplit

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

from . import sqlite_forks
from .read_timeout import read_timeout

Settings = dict[str, Any]  # An entry of DATABASES.
Params = Sequence[str | float]
Fault = Literal["missing", "denied", "read-only"]


class Dialect:
    now: str  # A query for the server's time in Unix ms, whatever its time zone.
    table_options = ""

    def private_settings(self, settings: Settings, timeout: float) -> Settings:
        """Turn an entry of DATABASES into one for an unpooled connection with timeouts."""
        raise NotImplementedError

    def quote(self, table: str) -> str:
        return ".".join(f'"{part}"' for part in table.split("."))

    def fault(self, error: BaseException) -> Fault | None:
        """Recognise the driver's errors that have a cure."""
        raise NotImplementedError

    @contextmanager
    def connected(self, wrapper: BaseDatabaseWrapper, timeout: float) -> Iterator[None]:
        # Django's connect() would send connection_created, whose receivers may query through
        # the shared connections, and so through a pool that is exhausted.
        with wrapper.wrap_database_errors:
            wrapper.connection = wrapper.get_new_connection(wrapper.get_connection_params())
        try:
            wrapper.set_autocommit(True)
            yield
        finally:
            wrapper.close()

    def execute(self, cursor: CursorWrapper, sql: str, params: Params, timeout: float) -> None:
        cursor.execute(sql, params)


class PostgreSQL(Dialect):
    now = "SELECT EXTRACT(EPOCH FROM clock_timestamp()) * 1000"

    def private_settings(self, settings: Settings, timeout: float) -> Settings:
        options = {"pool": None, "server_side_binding": False, "prepare_threshold": None}
        options = settings["OPTIONS"] | options | {"connect_timeout": max(2, math.ceil(timeout))}
        options.pop("cursor_factory", None)
        return settings | {"OPTIONS": options}

    def quote(self, table: str) -> str:
        # Without a schema, clients with different search_paths would each create a table.
        return super().quote(table if "." in table else f"public.{table}")

    def fault(self, error: BaseException) -> Fault | None:
        codes: dict[object, Fault] = {"42P01": "missing", "42501": "denied", "25006": "read-only"}
        return codes.get(getattr(error, "sqlstate", None) or getattr(error, "pgcode", None))

    @contextmanager
    def connected(self, wrapper: BaseDatabaseWrapper, timeout: float) -> Iterator[None]:
        with super().connected(wrapper, timeout), read_timeout(wrapper, timeout):
            yield

    def execute(self, cursor: CursorWrapper, sql: str, params: Params, timeout: float) -> None:
        # The settings and the statement go in one message, which PostgreSQL runs as one
        # transaction. So a client that is paused holds no lock, and no setting is left behind on
        # a connection that pgbouncer gives to somebody else.
        setup = (
            "SET LOCAL synchronous_commit = on; "
            f"SET LOCAL statement_timeout = {math.ceil(timeout * 1000)}; "
        )
        if role := cursor.db.settings_dict["OPTIONS"].get("assume_role"):
            setup, params = setup + "SET LOCAL ROLE %s; ", [role, *params]
        cursor.execute(setup + sql, params)
        if cursor.db.Database.__name__ == "psycopg":  # psycopg2 is at the last result already.
            while cursor.nextset():
                pass


class MySQL(Dialect):
    # UNIX_TIMESTAMP() would read its argument in the session's time zone.
    now = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) / 1000"
    table_options = " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"

    def private_settings(self, settings: Settings, timeout: float) -> Settings:
        limits = dict.fromkeys(
            ("connect_timeout", "read_timeout", "write_timeout"), math.ceil(timeout)
        )
        return settings | {"OPTIONS": settings["OPTIONS"] | limits}

    def quote(self, table: str) -> str:
        return super().quote(table).replace('"', "`")

    def fault(self, error: BaseException) -> Fault | None:
        codes: dict[object, Fault] = {
            1146: "missing",
            1142: "denied",
            1290: "read-only",
            1792: "read-only",
        }
        return codes.get(error.args[0]) if error.args else None


class SQLite(Dialect):
    now = "SELECT (julianday('now') - 2440587.5) * 86400000 + 0.5"

    def private_settings(self, settings: Settings, timeout: float) -> Settings:
        # A second connection to the database itself would wait for the caller's transaction,
        # which is waiting for an ID. So the tables are in a file beside it.
        path = os.path.realpath(self.path(settings) or "")
        return settings | {"NAME": f"{path}-snowflake", "OPTIONS": {"timeout": timeout}}

    def path(self, settings: Settings) -> str | None:
        """The database's file, or None if it is in memory."""
        name = os.fspath(settings["NAME"])
        if name.startswith("file:"):
            uri = urlsplit(name)
            name = "" if parse_qs(uri.query).get("mode") == ["memory"] else unquote(uri.path)
        return None if name in ("", ":memory:") else name

    def quote(self, table: str) -> str:
        return super().quote(table.rpartition(".")[2])

    def fault(self, error: BaseException) -> Fault | None:
        if "no such table" in str(error):
            return "missing"
        return "read-only" if "readonly" in str(error) else None

    @contextmanager
    def connected(self, wrapper: BaseDatabaseWrapper, timeout: float) -> Iterator[None]:
        with sqlite_forks.file_open(), super().connected(wrapper, timeout):
            yield


DIALECTS: dict[str, Dialect] = {"postgresql": PostgreSQL(), "mysql": MySQL(), "sqlite": SQLite()}
