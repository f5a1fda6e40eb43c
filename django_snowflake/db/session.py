"""An open private connection, on which each statement commits by itself."""

import time
from random import SystemRandom
from typing import Any

from django import db
from django.db.backends.utils import CursorWrapper

from ..core.errors import WorkerUnavailable
from .dialect import Dialect, Identity, Params

Rows = list[tuple[Any, ...]]


class Refused(WorkerUnavailable):
    """Waiting will not help: somebody has to change something."""


class Unreachable(WorkerUnavailable):
    """The database is down, or as good as down."""


class Session:
    # What the dialect has found out about the other end, where it needs to.
    server = ""
    cluster = ""

    def __init__(self, cursor: CursorWrapper, dialect: Dialect, timeout: float) -> None:
        self.dialect = dialect
        self.timeout = timeout
        self.alias: str = cursor.db.alias
        self._cursor = cursor
        self._writable = False

    def execute(self, sql: str, params: Params = ()) -> None:
        """A statement that lost a write conflict has had no effect, so it is run again."""
        give_up = time.monotonic() + self.timeout
        while True:
            try:
                return self.dialect.execute(self._cursor, sql, params, self.timeout)
            except db.DatabaseError as error:
                if self.dialect.fault(error) != "conflict" or time.monotonic() > give_up:
                    raise
            time.sleep(SystemRandom().uniform(0, 0.005))

    def read(self, sql: str, params: Params = ()) -> Rows:
        self.execute(sql, params)
        return list(self._cursor.fetchall())

    def write(self, sql: str, params: Params = ()) -> bool:
        """Whether the database acknowledged writing a row. False if the key was taken."""
        if not self._writable:
            self.dialect.check_writable(self)
            self._writable = True
        try:
            self.execute(sql, params)
        except db.IntegrityError:
            return False
        return bool(self._cursor.rowcount == 1)

    def now(self) -> float:
        """The database's clock, in Unix ms."""
        return float(self.read(self.dialect.now)[0][0])

    def identity(self, table: str) -> Identity | None:
        return self.dialect.identity(self, table)

    def read_if_exists(self, sql: str, params: Params = ()) -> Rows | None:
        """Like read(), but None if the table is missing."""
        try:
            return self.read(sql, params)
        except db.DatabaseError as error:
            if self.dialect.fault(error) != "missing":
                raise
            return None

    def exists(self, table: str) -> bool:
        probe = f"SELECT 1 FROM {self.dialect.quote(table)} WHERE 1 = 0"
        return self.read_if_exists(probe) is not None

    def create(self, table: str, columns: str) -> None:
        """Create a table if it is missing. Looking first spares most roles the right to create."""
        if self.exists(table):
            return
        try:
            self.dialect.create_table(self, table, create_sql(self.dialect, table, columns))
        except db.DatabaseError:
            # On PostgreSQL, IF NOT EXISTS still fails for the loser of a race.
            if not self.exists(table):
                raise


def create_sql(dialect: Dialect, table: str, columns: str) -> str:
    return f"CREATE TABLE IF NOT EXISTS {dialect.quote(table)} ({columns}){dialect.table_options}"
