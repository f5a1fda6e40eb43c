"""What the drivers lack: a time limit for a server's answers, and a wait for it to hang up."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from django.db.backends.base.base import BaseDatabaseWrapper


def _socket_of(wrapper: BaseDatabaseWrapper) -> socket.socket:
    """Duplicate the driver's socket. It may close its own, whose number could then be reused."""
    number = wrapper.connection.fileno()
    is_blocking = os.name != "posix" or os.get_blocking(number)
    line = socket.socket(fileno=socket.dup(number))
    if os.name == "posix":  # The two share this flag, and Python or gevent may have changed it.
        os.set_blocking(number, is_blocking)
    return line


@contextmanager
def closing_in_full(wrapper: BaseDatabaseWrapper) -> Iterator[None]:
    """Close, and wait for the server. It counts the connection until then, against any limit."""
    if not hasattr(wrapper.connection, "fileno"):
        yield
        return
    with _socket_of(wrapper) as line:
        yield
        wrapper.close()
        line.settimeout(0.5)
        with suppress(OSError):
            while line.recv(4096):
                pass


@contextmanager
def read_timeout(wrapper: BaseDatabaseWrapper, timeout: float) -> Iterator[None]:
    """Hang up on a server that does not answer a statement in time."""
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

    with _socket_of(wrapper) as line:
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
