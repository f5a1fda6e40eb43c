"""The background thread that uses private connections, so that callers never block on one."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from .forks import PerProcess

_this_process = PerProcess(object)


class DaemonThread:
    """Calls `step` over and over on one thread. It returns the seconds to pause, or None to stop.

    A thread that is stopping misses a call of start(), so it asks `has_work` as its last act.
    No method waits for a lock that its own thread holds, so they are safe in a signal handler.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[], float | None],
        has_work: Callable[[], bool] = lambda: False,
    ) -> None:
        self._name = name
        self._step = step
        self._has_work = has_work
        self._owner = _this_process.get()
        self._run_lock = threading.Lock()  # If callers race to start it, only one thread runs.
        self._running: threading.Thread | None = None
        self._latest: threading.Thread | None = None
        self._stopped: threading.Thread | None = None
        self.runs_on_caller = False  # True if no thread could be started for the last step.
        self._wake_ups: queue.SimpleQueue[None] = queue.SimpleQueue()

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._running

    def start(self) -> None:
        """Start the thread unless it is running."""
        if self._run_lock.locked():
            return
        latest = self._latest
        # Before Python 3.13, is_alive() can raise if two threads call it at once.
        if latest is not self._stopped and latest in threading.enumerate():
            return
        thread = threading.Thread(target=self._run, name=self._name, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # The system has no thread to spare, or Python 3.12 is exiting.
            self._run(once=True)
        else:
            self._latest = thread

    def wake(self) -> None:
        """Cut the present pause short."""
        if self._wake_ups.empty():
            self._wake_ups.put(None)

    def join(self, timeout: float) -> None:
        """Wait for the thread, and for any that it starts as it stops."""
        deadline = time.monotonic() + timeout
        joined: set[threading.Thread | None] = set()
        while not self.is_current and (threads := {self._latest, self._running} - joined):
            for thread in filter(None, threads):
                thread.join(max(0, deadline - time.monotonic()))
            joined |= threads

    def _run(self, *, once: bool = False) -> None:
        if not self._run_lock.acquire(blocking=False):
            return
        try:
            self.runs_on_caller, self._running = once, threading.current_thread()
            # gevent's threads are greenlets, and those live on in a forked child.
            while _this_process.get() is self._owner and (pause := self._step()) is not None:
                if once:
                    break
                with suppress(queue.Empty):
                    self._wake_ups.get(timeout=pause)
        finally:
            self._stopped, self._running = self._running, None
            self._run_lock.release()
        if not once and _this_process.get() is self._owner and self._has_work():
            self.start()
