"""An open private connection, on which each statement commits by itself."""

import time
from collections.abc import Sequence
from random import SystemRandom
from typing import Any

from django import db
from django.db.backends.utils import CursorWrapper

from .dialect import Dialect
from .identity import Identity

Params = Sequence[str | float]
Rows = list[tuple[Any, ...]]


class Session:
    """As it stands, it suits SQLite. Each server has a subclass."""

    def __init__(self, cursor: CursorWrapper, dialect: Dialect, timeout: float) -> None:
        self.dialect = dialect
        self.timeout = timeout
        self.alias: str = cursor.db.alias
        self._cursor = cursor

    def begin(self) -> None:
        """Find out what has to be known about the other end."""

    def open_table(self, table: str) -> None:
        """Called before a table is used, to see that it is the one that all processes use."""

    def locate(self, table: str, schema: str) -> str:
        """The full name of a table that belongs in `schema`, on a database that has schemas."""
        return table

    def identity(self, table: str) -> Identity | None:
        """None if the table is missing. Nothing tells an SQLite file from an older copy of it."""
        return Identity("file") if self.exists(table) else None

    def _send(self, sql: str, params: Params) -> None:
        self._cursor.execute(sql, params)

    def execute(self, sql: str, params: Params = ()) -> None:
        """A statement that lost a write conflict has had no effect, so it is run again."""
        give_up = time.monotonic() + self.timeout
        while True:
            try:
                return self._send(sql, params)
            except db.DatabaseError as error:
                if self.dialect.fault(error) != "conflict" or time.monotonic() > give_up:
                    raise
            time.sleep(SystemRandom().uniform(0, 0.005))

    def read(self, sql: str, params: Params = ()) -> Rows:
        self.execute(sql, params)
        return list(self._cursor.fetchall())

    def write(self, sql: str, params: Params = ()) -> bool:
        """Whether the database acknowledged writing a row. False if the key was taken."""
        try:
            self.execute(sql, params)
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
            self._create(table, self.dialect.create_sql(table, columns))
        except db.DatabaseError:
            # On PostgreSQL, IF NOT EXISTS still fails for the loser of a race.
            if not self.exists(table):
                raise

    def _create(self, table: str, sql: str) -> None:
        self.write(sql)
