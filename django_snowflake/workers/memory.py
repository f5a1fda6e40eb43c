"""Sources for a process that shares its database with no other."""

import threading
import time

from ..core.clock import Clock
from ..core.generator import Block, Cutter, NotYet
from ..core.layout import Layout


class PrivateSource:
    """For an in-memory database: a worker ID without a lease."""

    def __init__(self, layout: Layout, worker_id: int) -> None:
        self.worker_id = worker_id
        self._cutter = Cutter(layout)
        self._clock: Clock | None = None

    def next_block(self, last: Block, wanted: int) -> Block:
        cutter, monotonic = self._cutter, time.monotonic()
        clock = self._clock or Clock(monotonic, last.until)
        self._clock = clock = clock.corrected(monotonic, time.time() * 1000)
        start = cutter.tick_start(clock.time)
        if start < last.until:
            raise NotYet(min(last.until - clock.time, cutter.tick_ms) / 1000)
        deadline = monotonic + (start + cutter.tick_ms - clock.time) / 1000
        first = cutter.first_sequence()
        return cutter.cut(self, start, self.worker_id, first, cutter.capacity, deadline)

    def is_ready(self) -> bool:
        return True

    def close(self, last: Block, *, release: bool) -> None:
        pass


class Ledger:
    """The next free sequence number of each tick that a test has issued IDs in."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.next_free: dict[int, int] = {}


class TestSource:
    """For a user's tests: follows a frozen or travelling clock, and never sleeps."""

    def __init__(self, layout: Layout, worker_id: int, ledger: Ledger) -> None:
        self.worker_id = worker_id
        self._cutter = Cutter(layout)
        self._ledger = ledger
        self._spill = (0, 0)  # From the first of these ticks up to the second, all are full.

    def next_block(self, last: Block, wanted: int) -> Block:
        cutter, next_free = self._cutter, self._ledger.next_free
        # Rounded, because clock fakes pass through floats. A test that travels to before the
        # epoch for reasons of its own should not fail for want of an ID.
        now = cutter.tick_start(max(round(time.time() * 1e6) // 1000, cutter.epoch))
        with self._ledger.lock:
            start = self._spill[1] if self._spill[0] <= now <= self._spill[1] else now
            while (
                first := next_free.setdefault(start, cutter.first_sequence())
            ) >= cutter.capacity:
                start += cutter.tick_ms
            next_free[start] = stop = min(first + wanted, cutter.capacity)
            self._spill = (now, start)
        # Expired from the start, so that the next ID looks at the clock again.
        block = cutter.cut(self, start, self.worker_id, first, stop, float("-inf"))
        block.until = 0  # A source that follows need not wait for a faked time.
        return block

    def is_ready(self) -> bool:
        return True

    def close(self, last: Block, *, release: bool) -> None:
        pass
