"""The read timeout that PostgreSQL's drivers lack."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from django.db.backends.base.base import BaseDatabaseWrapper


@contextmanager
def read_timeout(wrapper: BaseDatabaseWrapper, timeout: float) -> Iterator[None]:
    """Hang up on a server that leaves a statement unanswered for `timeout` seconds."""
    deadline: float | None = None
    done = threading.Event()

    def timed(execute: Callable[..., object], *args: object) -> object:
        nonlocal deadline
        deadline = time.monotonic() + timeout
        try:
            return execute(*args)
        finally:
            deadline = None

    def watch() -> None:
        pause = timeout
        while not done.wait(pause):
            now = time.monotonic()
            if (pause := (deadline or now + timeout) - now) <= 0:
                with suppress(OSError):
                    line.shutdown(socket.SHUT_RDWR)
                return

    # The driver may close its socket, whose number could then be reused. A duplicate stays ours.
    with socket.socket(fileno=socket.dup(wrapper.connection.fileno())) as line:
        watchdog = threading.Thread(target=watch, daemon=True)
        with suppress(RuntimeError):  # Python 3.12 starts no thread during exit.
            watchdog.start()
        try:
            with wrapper.execute_wrapper(timed):
                yield
        finally:
            done.set()
            if watchdog.is_alive():
                watchdog.join()
