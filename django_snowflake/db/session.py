"""An open connection, private or lent, on which each statement commits by itself."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from random import SystemRandom
from typing import Any, ClassVar

from django import db
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

Settings = dict[str, Any]  # An entry of DATABASES.
Params = Sequence[str | float]
Rows = list[tuple[Any, ...]]


class ErrorKind(Enum):
    """The database errors for which we can say what to do. Each value is that advice."""

    NO_TABLE = "lacks a table ({}). Run `manage.py {command} init`."
    NO_SCHEMA = 'lacks the schema of SNOWFLAKE["LEASE_TABLE"] ({}). Run CREATE SCHEMA first.'
    DENIED = (
        "denied access ({}). Have its owner run the SQL that `manage.py {command} init "
        "--sql` prints, and grant this role SELECT, INSERT and UPDATE on the result. If the "
        'role has a schema of its own, you can name that in SNOWFLAKE["LEASE_TABLE"] instead.'
    )
    READ_ONLY = "is read-only ({}). Point the SNOWFLAKE settings at one that takes writes."
    CONFLICT = "kept reporting write conflicts ({}). Send its writers through fewer nodes."
    DISK_FULL = "has a full disk ({}). Free some space on it."
    UNWRITABLE_FILE = (
        "keeps a second file, whose name ends in -snowflake, and that cannot be written ({}). Let "
        "this user write to the database's folder, and to that file."
    )
    PASSWORD = "refused the user or the password ({}). Correct them in DATABASES."  # noqa: S105
    NO_CONNECTION = "has no connection to spare ({}). Raise max_connections, or use a pooler."
    NO_QUORUM = "is cut off from its cluster ({}). Bring the other nodes back, or use another."
    OTHER = "failed or did not answer ({}). Check that it is running and can be reached."


class Session:
    """The base class. Each kind of database has a subclass with its own SQL and error codes."""

    vendor: ClassVar[str]
    now_sql: ClassVar[str]  # A query for the server's time in Unix ms, whatever its time zone.
    table_options = ""
    error_codes: ClassVar[Mapping[object, ErrorKind]] = {}
    error_phrases: ClassVar[Mapping[str, ErrorKind]] = {}  # For errors that have no code.

    def __init__(self, cursor: CursorWrapper, timeout: float) -> None:
        self.timeout = timeout
        self.alias: str = cursor.db.alias
        self._cursor = cursor

    @staticmethod
    def private_settings(settings: Settings, timeout: float) -> Settings:
        """Turn an entry of DATABASES into one for an unpooled connection with timeouts."""
        raise NotImplementedError

    @classmethod
    @contextmanager
    def connect(
        cls, wrapper: BaseDatabaseWrapper, params: Settings, timeout: float
    ) -> Iterator[None]:
        # Django's connect() would send connection_created, whose receivers may query through
        # the shared connections, and so through a pool that is exhausted.
        with wrapper.wrap_database_errors:
            wrapper.connection = wrapper.get_new_connection(params)
        try:
            wrapper.set_autocommit(True)
            yield
        finally:
            wrapper.close()

    @classmethod
    @contextmanager
    def lent_cursor(
        cls, wrapper: BaseDatabaseWrapper, timeout: float
    ) -> Iterator[CursorWrapper | None]:
        """Use a connection of the project's, and then leave it as it was.

        Give None unless each statement is sure to commit by itself.
        """
        yield None

    @staticmethod
    def is_intact(own: BaseDatabaseWrapper) -> bool:
        """Return True if a connection can be given back, although an error has ended its loan."""
        return own.is_usable()

    @classmethod
    def quote(cls, table: str) -> str:
        return ".".join(f'"{part}"' for part in table.split("."))

    @staticmethod
    def error_code(error: BaseException) -> object:
        return None

    @classmethod
    def error_kind(cls, error: BaseException) -> ErrorKind:
        by_phrase = (kind for phrase, kind in cls.error_phrases.items() if phrase in str(error))
        return cls.error_codes.get(cls.error_code(error)) or next(by_phrase, ErrorKind.OTHER)

    def qualified_name(self, table: str) -> str:
        """Add the schema to the name of one of our tables, on a database that has schemas."""
        return table

    def open_table(self, table: str) -> None:
        """Make sure that this name leads to the same table as it does for other processes."""

    def create_table(self, table: str, sql: str) -> None:
        self.write(sql)

    def _send(self, sql: str, params: Params) -> None:
        self._cursor.execute(sql, params)

    def execute(self, sql: str, params: Params = ()) -> None:
        """Run a statement. One that loses a write conflict has no effect, so it is run again."""
        give_up = time.monotonic() + self.timeout
        while True:
            try:
                return self._send(sql, params)
            except db.DatabaseError as error:
                if self.error_kind(error) is not ErrorKind.CONFLICT or time.monotonic() > give_up:
                    raise
            time.sleep(SystemRandom().uniform(0, 0.005))

    def read(self, sql: str, params: Params = ()) -> Rows:
        self.execute(sql, params)
        return list(self._cursor.fetchall())

    def write(self, sql: str, params: Params = ()) -> bool:
        """Return True if the database acknowledged writing one row."""
        try:
            self.execute(sql, params)
        except db.IntegrityError:  # Another process has inserted the same key.
            return False
        return bool(self._cursor.rowcount == 1)

    def update_number(self, table: str, column: str, value: str, condition: str) -> int | None:
        """Set a column of one row to an SQL expression. Return the result, or None for no row."""
        raise NotImplementedError

    def now(self) -> float:
        """Read the database's clock, in Unix ms."""
        return float(self.read(self.now_sql)[0][0])

    def read_if_exists(self, sql: str, params: Params = ()) -> Rows | None:
        """Run a query, and return None if its table is missing."""
        try:
            return self.read(sql, params)
        except db.DatabaseError as error:
            if self.error_kind(error) is not ErrorKind.NO_TABLE:
                raise
            return None

    def has_table(self, table: str) -> bool:
        return self.read_if_exists(f"SELECT 1 FROM {self.quote(table)} WHERE 1 = 0") is not None
