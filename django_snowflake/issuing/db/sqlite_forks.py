"""Makes os.fork() wait, for a while, until our SQLite files are closed.

SQLite keeps its file locks in process memory, where a child would find them held for ever.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ...core.forks import PerProcess

WAIT_SECONDS = 5

_gate = PerProcess(lambda: threading.RLock())  # noqa: PLW0108 - gevent may replace it.
_users: PerProcess[list[int]] = PerProcess(list)  # The thread of each open file.


@contextmanager
def file_open() -> Iterator[None]:
    """Hold off a fork. Threads may do so side by side, so one locked file delays no other."""
    users, me = _users.get(), threading.get_ident()
    with _gate.get():
        users.append(me)
    try:
        yield
    finally:
        users.remove(me)


def shut() -> None:
    gate, deadline = _gate.get(), time.monotonic() + WAIT_SECONDS
    gate.acquire()
    while set(_users.get()) - {threading.get_ident()} and time.monotonic() < deadline:
        gate.release()  # A thread may have to open a second file before it closes its first.
        time.sleep(0.001)
        gate.acquire()


def reopen() -> None:
    _gate.get().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=shut, after_in_parent=reopen)
