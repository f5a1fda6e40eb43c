"""The thread on which private connections are used, so that callers never block on one."""

import queue
import threading
from collections.abc import Callable

from ..core.forks import PerProcess

_this_process = PerProcess(object)


class Background:
    """Runs `step` on one daemon thread, again after each pause that it returns, until None.

    No method waits for a lock that its own thread holds, so they are safe in a signal handler.
    """

    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        self._name = name
        self._step = step
        self._owner = _this_process.get()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._alarm: queue.SimpleQueue[None] = queue.SimpleQueue()

    @property
    def running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def start(self) -> None:
        """Start the thread unless it is running."""
        if self.running or self._starting.locked():
            return
        with self._starting:
            if not self.running:
                self._thread = threading.Thread(target=self._run, name=self._name, daemon=True)
                try:
                    self._thread.start()
                except RuntimeError:  # Python 3.12 starts no thread during exit.
                    self._step()

    def wake(self) -> None:
        """Cut the present pause short."""
        self._alarm.put(None)

    def join(self, timeout: float) -> None:
        if self._thread and self.running and not self.is_current:
            self._thread.join(timeout)

    def _run(self) -> None:
        # gevent's threads are greenlets, and those live on in a forked child.
        while _this_process.get() is self._owner and (pause := self._step()) is not None:
            try:
                self._alarm.get(timeout=pause)
            except queue.Empty:
                continue
