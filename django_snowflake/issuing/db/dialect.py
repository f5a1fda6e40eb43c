"""How to connect to each kind of database that can hold leases, and how to read its errors."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

from django.db.backends.base.base import BaseDatabaseWrapper

Settings = dict[str, Any]  # An entry of DATABASES.
Fault = Literal[
    "missing",
    "schema",
    "denied",
    "read-only",
    "conflict",
    "full",
    "folder",
    "password",
    "crowded",
    "quorum",
]


class Dialect:
    now: str  # A query for the server's time in Unix ms, whatever its time zone.
    table_options = ""
    codes: Mapping[object, Fault] = {}  # The driver's errors that have a cure, by their code,
    phrases: Mapping[str, Fault] = {}  # or by a part of their message if they have none.

    def private_settings(self, settings: Settings, timeout: float) -> Settings:
        """Turn an entry of DATABASES into one for an unpooled connection with timeouts."""
        raise NotImplementedError

    def quote(self, table: str) -> str:
        return ".".join(f'"{part}"' for part in table.split("."))

    def create_sql(self, table: str, columns: str) -> str:
        return f"CREATE TABLE IF NOT EXISTS {self.quote(table)} ({columns}){self.table_options}"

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
