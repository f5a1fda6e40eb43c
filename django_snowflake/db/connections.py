"""Private connections: one for each operation, outside any transaction, pool or router."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import db
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper
from django.db.utils import load_backend

from ..core.errors import WorkerUnavailable
from .dialects import DIALECTS, Dialect, Fault, Params, Settings, SQLite

Rows = list[tuple[Any, ...]]


class Refused(WorkerUnavailable):
    """Waiting will not help: somebody has to change something."""


class Session:
    """An open connection, on which each statement commits by itself."""

    def __init__(self, cursor: CursorWrapper, dialect: Dialect, timeout: float) -> None:
        self.dialect = dialect
        self._cursor = cursor
        self._timeout = timeout

    def read(self, sql: str, params: Params = ()) -> Rows:
        self.dialect.execute(self._cursor, sql, params, self._timeout)
        return list(self._cursor.fetchall())

    def write(self, sql: str, params: Params = ()) -> bool:
        """Whether the database acknowledged writing a row. False if the key was taken."""
        try:
            self.dialect.execute(self._cursor, sql, params, self._timeout)
        except db.IntegrityError:
            return False
        return bool(self._cursor.rowcount == 1)

    def now(self) -> float:
        """The database's clock, in Unix ms."""
        return float(self.read(self.dialect.now)[0][0])

    def read_if_exists(self, sql: str, params: Params = ()) -> Rows | None:
        """Like read(), but None if the table is missing."""
        try:
            return self.read(sql, params)
        except db.DatabaseError as error:
            if _fault(self.dialect, error) != "missing":
                raise
            return None

    def create(self, table: str, columns: str) -> None:
        """Create a table if it is missing. Looking first spares most roles the right to create."""
        probe = f"SELECT 1 FROM {self.dialect.quote(table)} WHERE 1 = 0"
        if self.read_if_exists(probe) is not None:
            return
        try:
            self.write(create_sql(self.dialect, table, columns))
        except db.DatabaseError:
            # On PostgreSQL, IF NOT EXISTS still fails for the loser of a race.
            if self.read_if_exists(probe) is None:
                raise


def create_sql(dialect: Dialect, table: str, columns: str) -> str:
    return f"CREATE TABLE IF NOT EXISTS {dialect.quote(table)} ({columns}){dialect.table_options}"


class Database:
    """An entry of DATABASES, as it was when this object was made."""

    command = "snowflake_lease"  # Its `init` creates the table that is used here.
    holds = "leases"
    cure_for_unfit = (
        'Set SNOWFLAKE["LEASE_DATABASE"] to a PostgreSQL, MariaDB or SQLite file database, or give '
        'each host its own SNOWFLAKE["WORKER_ID"].'
    )

    def __init__(self, alias: str, timeout: float) -> None:
        self.alias = alias
        self.timeout = timeout
        self._settings: Settings = dict(db.connections.settings[alias])
        self._wrapper_class = load_backend(self._settings["ENGINE"]).DatabaseWrapper
        self.vendor: str = self._wrapper_class.vendor

    @property
    def in_memory(self) -> bool:
        return self.vendor == "sqlite" and SQLite().path(self._settings) is None

    @property
    def why_unfit(self) -> str | None:
        if self.vendor in DIALECTS and not self.in_memory:
            return None
        kind = "in memory" if self.in_memory else f"of the kind {self.vendor!r}"
        return f"The database {self.alias!r} is {kind}, and cannot hold {self.holds}."

    @property
    def dialect(self) -> Dialect:
        if reason := self.why_unfit:
            raise Refused(f"{reason} {self.cure_for_unfit}")
        return DIALECTS[self.vendor]

    @contextmanager
    def session(self) -> Iterator[Session]:
        """Connect. A database error comes out as WorkerUnavailable, with its cure."""
        dialect = self.dialect
        settings = dialect.private_settings(self._settings, self.timeout)
        wrapper: BaseDatabaseWrapper = self._wrapper_class(settings, self.alias)
        try:
            with dialect.connected(wrapper, self.timeout), wrapper.cursor() as cursor:
                yield Session(cursor, dialect, self.timeout)
        except db.Error as error:
            cause = " ".join(str(error).split())
            cure = _CURES[_fault(dialect, error)].format(cause, command=self.command)
            raise WorkerUnavailable(f"The database {self.alias!r} {cure}") from error


def only_in_memory() -> bool:
    """Whether no other process can share any database, so that nothing need be leased."""
    return all(Database(alias, 0).in_memory for alias in db.connections)


def _fault(dialect: Dialect, error: Exception) -> Fault | None:
    return dialect.fault(error.__cause__ or error)


_CURES: dict[Fault | None, str] = {
    None: "failed or did not answer ({}). Check that it is running and can be reached.",
    "missing": "lacks a table ({}). Run `manage.py {command} init`.",
    "denied": (
        "denied access ({}). Have its owner run the SQL that `manage.py {command} init "
        "--sql` prints, and grant this role SELECT, INSERT and UPDATE on the result."
    ),
    "read-only": "is read-only ({}). Point the SNOWFLAKE settings at one that takes writes.",
}
