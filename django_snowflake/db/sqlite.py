"""SQLite, where our tables are in a file beside the database."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import parse_qs, unquote, urlsplit

from django.db.backends.base.base import BaseDatabaseWrapper

from ..core.forks import PerProcess
from .session import ErrorKind, Session, Settings


class SQLiteSession(Session):
    vendor = "sqlite"
    now_sql = "SELECT (julianday('now') - 2440587.5) * 86400000 + 0.5"
    error_phrases = {
        "no such table": ErrorKind.NO_TABLE,
        "readonly": ErrorKind.UNWRITABLE_FILE,
        "unable to open database file": ErrorKind.UNWRITABLE_FILE,
        "disk is full": ErrorKind.DISK_FULL,
    }

    @staticmethod
    def private_settings(settings: Settings, timeout: float) -> Settings:
        # A second connection to the database itself would wait for the caller's transaction,
        # which is waiting for an ID. So the tables are in a file beside it.
        path = os.path.realpath(sqlite_path(settings) or "")
        return settings | {"NAME": f"{path}-snowflake", "OPTIONS": {"timeout": timeout}}

    @classmethod
    def quote(cls, table: str) -> str:
        return super().quote(table.rpartition(".")[2])

    @classmethod
    @contextmanager
    def connect(
        cls, wrapper: BaseDatabaseWrapper, params: Settings, timeout: float
    ) -> Iterator[None]:
        with _delaying_forks(), super().connect(wrapper, params, timeout):
            yield

    def update_number(self, table: str, column: str, value: str, condition: str) -> int | None:
        # RETURNING needs SQLite 3.35, and Django accepts older ones.
        results: list[int] = []

        def noted(number: int) -> int:
            results.append(number)
            return number

        self._cursor.db.connection.create_function("noted", 1, noted)
        sql = f"UPDATE {table} SET {column} = noted({value}) WHERE {condition}"
        return results[-1] if self.write(sql) else None


def sqlite_path(settings: Settings) -> str | None:
    """Return the database's file, or None if it is in memory."""
    name = os.fspath(settings["NAME"])
    if name.startswith("file:"):
        uri = urlsplit(name)
        name = "" if parse_qs(uri.query).get("mode") == ["memory"] else unquote(uri.path)
    return None if name in ("", ":memory:") else name


# SQLite keeps its file locks in process memory, where a forked child would find them held for ever.
# So os.fork() waits up to this long for our files to be closed.
WAIT_SECONDS = 5

_gate = PerProcess(lambda: threading.RLock())  # noqa: PLW0108 - gevent may replace it.
_users: PerProcess[list[int]] = PerProcess(list)  # The thread of each open file.


@contextmanager
def _delaying_forks() -> Iterator[None]:
    """Hold off a fork. Threads may do so side by side, so one locked file delays no other."""
    users, me = _users.get(), threading.get_ident()
    with _gate.get():
        users.append(me)
    try:
        yield
    finally:
        users.remove(me)


def before_fork() -> None:
    gate, deadline = _gate.get(), time.monotonic() + WAIT_SECONDS
    gate.acquire()
    while set(_users.get()) - {threading.get_ident()} and time.monotonic() < deadline:
        gate.release()  # A thread may have to open a second file before it closes its first.
        time.sleep(0.001)
        gate.acquire()


def after_fork() -> None:
    _gate.get().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=before_fork, after_in_parent=after_fork)
