"""The thread on which private connections are used, so that callers never block on one."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress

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
        self._turn = threading.Lock()  # Racing callers each start a thread, and one gets this.
        self._stepper: threading.Thread | None = None
        self._latest: threading.Thread | None = None
        self._alarm: queue.SimpleQueue[None] = queue.SimpleQueue()

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._stepper

    def start(self) -> None:
        """Start the thread unless it is running."""
        if self._turn.locked() or (self._latest and self._latest.is_alive()):
            return
        thread = threading.Thread(target=self._run, name=self._name, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # Python 3.12 starts no thread during exit.
            self._run(once=True)
        else:
            self._latest = thread

    def wake(self) -> None:
        """Cut the present pause short."""
        self._alarm.put(None)

    def join(self, timeout: float) -> None:
        for thread in {self._latest, self._stepper}:
            if thread and not self.is_current:
                thread.join(timeout)

    def _run(self, *, once: bool = False) -> None:
        if not self._turn.acquire(blocking=False):
            return
        try:
            self._stepper = threading.current_thread()
            # gevent's threads are greenlets, and those live on in a forked child.
            while _this_process.get() is self._owner and (pause := self._step()) is not None:
                if once:
                    break
                with suppress(queue.Empty):
                    self._alarm.get(timeout=pause)
        finally:
            self._stepper = None
            self._turn.release()
