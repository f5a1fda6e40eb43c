import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import parse_qs, unquote, urlsplit

from django.db.backends.base.base import BaseDatabaseWrapper

from . import sqlite_forks
from .dialect import Dialect, Fault, Settings


class SQLite(Dialect):
    now = "SELECT (julianday('now') - 2440587.5) * 86400000 + 0.5"
    phrases: Mapping[str, Fault] = {
        "no such table": "missing",
        "readonly": "folder",
        "unable to open database file": "folder",
        "disk is full": "full",
    }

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

    @contextmanager
    def connected(
        self, wrapper: BaseDatabaseWrapper, params: Settings, timeout: float
    ) -> Iterator[None]:
        with sqlite_forks.file_open(), super().connected(wrapper, params, timeout):
            yield
