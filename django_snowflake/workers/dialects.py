"""What differs between the databases that can hold leases."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal
from urllib.parse import parse_qs, unquote, urlsplit

from django.db.backends.base.base import BaseDatabaseWrapper

from . import fork_gate
from .watchdog import hanging_up

Trouble = Literal["missing", "denied", "read-only"]


class Dialect:
    now: str  # A query for the server's time in Unix ms, whatever its time zone.
    table_options = ""

    def private_settings(self, settings: dict[str, Any], timeout: float) -> dict[str, Any]:
        """Turn an entry of DATABASES into one for an unpooled connection with timeouts."""
        raise NotImplementedError

    def quote(self, table: str) -> str:
        return ".".join(f'"{part}"' for part in table.split("."))

    def trouble(self, error: BaseException) -> Trouble | None:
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

    def execute(self, cursor: Any, sql: str, params: Sequence[object], timeout: float) -> None:
        cursor.execute(sql, params)


class PostgreSQL(Dialect):
    now = "SELECT EXTRACT(EPOCH FROM clock_timestamp()) * 1000"

    def private_settings(self, settings: dict[str, Any], timeout: float) -> dict[str, Any]:
        options = {"pool": None, "server_side_binding": False, "prepare_threshold": None}
        options = settings["OPTIONS"] | options | {"connect_timeout": max(2, math.ceil(timeout))}
        options.pop("cursor_factory", None)
        return settings | {"OPTIONS": options}

    def quote(self, table: str) -> str:
        # Without a schema, each search_path would grow a table of its own.
        return super().quote(table if "." in table else f"public.{table}")

    def trouble(self, error: BaseException) -> Trouble | None:
        codes: dict[object, Trouble] = {"42P01": "missing", "42501": "denied", "25006": "read-only"}
        return codes.get(getattr(error, "sqlstate", None) or getattr(error, "pgcode", None))

    @contextmanager
    def connected(self, wrapper: BaseDatabaseWrapper, timeout: float) -> Iterator[None]:
        with super().connected(wrapper, timeout), hanging_up(wrapper, timeout):
            yield

    def execute(self, cursor: Any, sql: str, params: Sequence[object], timeout: float) -> None:
        # Sent as one message this is one transaction, so it holds no lock while the client is
        # paused, and leaves no setting behind in a connection that pgbouncer passes on.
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

    def private_settings(self, settings: dict[str, Any], timeout: float) -> dict[str, Any]:
        limits = dict.fromkeys(
            ("connect_timeout", "read_timeout", "write_timeout"), math.ceil(timeout)
        )
        return settings | {"OPTIONS": settings["OPTIONS"] | limits}

    def quote(self, table: str) -> str:
        return super().quote(table).replace('"', "`")

    def trouble(self, error: BaseException) -> Trouble | None:
        codes: dict[object, Trouble] = {
            1146: "missing",
            1142: "denied",
            1290: "read-only",
            1792: "read-only",
        }
        return codes.get(error.args[0]) if error.args else None


class SQLite(Dialect):
    now = "SELECT (julianday('now') - 2440587.5) * 86400000 + 0.5"

    def private_settings(self, settings: dict[str, Any], timeout: float) -> dict[str, Any]:
        # A second connection to the database itself would wait for the caller's transaction,
        # which is waiting for an ID. So the tables are in a file beside it.
        path = os.path.realpath(self.path(settings) or "")
        return settings | {"NAME": f"{path}-snowflake", "OPTIONS": {"timeout": timeout}}

    def path(self, settings: dict[str, Any]) -> str | None:
        """The database's file, or None if it is in memory."""
        name = os.fspath(settings["NAME"])
        if name.startswith("file:"):
            uri = urlsplit(name)
            name = "" if parse_qs(uri.query).get("mode") == ["memory"] else unquote(uri.path)
        return None if name in ("", ":memory:") else name

    def quote(self, table: str) -> str:
        return super().quote(table.rpartition(".")[2])

    def trouble(self, error: BaseException) -> Trouble | None:
        if "no such table" in str(error):
            return "missing"
        return "read-only" if "readonly" in str(error) else None

    @contextmanager
    def connected(self, wrapper: BaseDatabaseWrapper, timeout: float) -> Iterator[None]:
        with fork_gate.file_open(), super().connected(wrapper, timeout):
            yield


DIALECTS: dict[str, Dialect] = {"postgresql": PostgreSQL(), "mysql": MySQL(), "sqlite": SQLite()}
