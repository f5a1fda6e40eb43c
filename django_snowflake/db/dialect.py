"""What differs between the databases that can hold leases and tickets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

if TYPE_CHECKING:
    from .session import Session

Settings = dict[str, Any]  # An entry of DATABASES.
Params = Sequence[str | float]
Fault = Literal[
    "missing", "denied", "read-only", "conflict", "full", "folder", "password", "crowded", "quorum"
]


class Identity(NamedTuple):
    """Which copy of a table this is. A restart leaves it alone."""

    text: str  # It changes when a standby is promoted or a dump is restored.
    promoted: bool = False  # Whether the server was a standby when it last started.


class Dialect:
    now: str  # A query for the server's time in Unix ms, whatever its time zone.
    table_options = ""
    codes: Mapping[object, Fault] = {}  # The driver's errors that have a cure, by their code,
    phrases: Mapping[str, Fault] = {}  # or by a part of their message if they have none.

    def private_settings(self, settings: Settings, timeout: float) -> Settings:
        """Turn an entry of DATABASES into one for an unpooled connection with timeouts."""
        raise NotImplementedError

    def identity(self, session: Session, table: str) -> Identity | None:
        """None if the table is missing."""
        raise NotImplementedError

    def quote(self, table: str) -> str:
        return ".".join(f'"{part}"' for part in table.split("."))

    def code(self, error: BaseException) -> object:
        return None

    def fault(self, error: BaseException) -> Fault | None:
        cause = error.__cause__ or error
        by_phrase = (fault for phrase, fault in self.phrases.items() if phrase in str(cause))
        return self.codes.get(self.code(cause)) or next(by_phrase, None)

    @contextmanager
    def connected(
        self, wrapper: BaseDatabaseWrapper, params: Settings, timeout: float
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

    def begin(self, session: Session) -> None:
        """Prepare a new session."""

    def check_writable(self, session: Session) -> None:
        """Called before a session's first write."""

    def open_table(self, session: Session, table: str) -> None:
        """Called before a table is used, to see that it is the one that all processes use."""

    def create_table(self, session: Session, table: str, sql: str) -> None:
        session.write(sql)

    def execute(self, cursor: CursorWrapper, sql: str, params: Params, timeout: float) -> None:
        cursor.execute(sql, params)
