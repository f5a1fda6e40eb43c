"""Sources for a process that shares its database with no other."""

import threading
import time
from collections.abc import Iterator

from ...core.clock import MONOTONIC, Clock
from ...core.generator import Block, NotYet, tick_block
from ...core.layout import Layout, bits_of


class PrivateSource:
    """For an in-memory database: a worker ID without a lease."""

    def __init__(self, layout: Layout, worker_id: int) -> None:
        self.worker_id = worker_id
        self._bits = bits_of(layout)
        self._clock: Clock | None = None

    def next_block(self, last: Block, wanted: int) -> Block:
        bits, monotonic = self._bits, MONOTONIC()
        clock = self._clock or Clock(monotonic, last.until)
        self._clock = clock = clock.corrected(monotonic, time.time() * 1000)
        start = bits.tick_start(clock.time)
        if start < last.until:
            raise NotYet(min(last.until - clock.time, bits.tick_ms) / 1000)
        deadline = monotonic + (start + bits.tick_ms - clock.time) / 1000
        first = bits.first_sequence()
        return tick_block(self, bits, start, self.worker_id, first, bits.capacity, deadline)

    def is_ready(self) -> bool:
        return True

    def close(self, last: Block, *, release: bool) -> None:
        pass


class UsedTicks:
    """The next free sequence number of each tick that a test has issued IDs in."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.next_free: dict[int, int] = {}


class TestSource:
    """For a user's tests: follows a frozen or travelling clock, and never sleeps."""

    def __init__(self, layout: Layout, worker_id: int, used: UsedTicks) -> None:
        self.worker_id = worker_id
        self._bits = bits_of(layout)
        self._used = used
        self._spill = (0, 0)  # A range of ticks that are known to be used up.

    def next_block(self, last: Block, wanted: int) -> Block:
        bits, next_free = self._bits, self._used.next_free
        # Rounded, because clock fakes pass through floats. A test that travels to before the
        # epoch for reasons of its own should not fail for want of an ID.
        now = bits.tick_start(max(round(time.time() * 1e6) // 1000, bits.first_dated_at))
        with self._used.lock:
            start = self._spill[1] if self._spill[0] <= now <= self._spill[1] else now
            while (first := next_free.setdefault(start, bits.first_sequence())) >= bits.capacity:
                start += bits.tick_ms
            next_free[start] = stop = min(first + wanted, bits.capacity)
            self._spill = (now, start)
        # Expired from the start, so that the next ID looks at the clock again.
        block = tick_block(self, bits, start, self.worker_id, first, stop, float("-inf"))
        block.until = 0  # A source that follows need not wait for a faked time.
        return block

    def is_ready(self) -> bool:
        return True

    def close(self, last: Block, *, release: bool) -> None:
        pass


class RepeatableSource:
    """For a user's snapshot tests: the same IDs on each run, whatever the clock says."""

    def __init__(self, layout: Layout, positions: Iterator[int]) -> None:
        self._bits = bits = bits_of(layout)
        self._positions = positions
        self.worker_id = bits.backdating_worker
        # A day into 2025, or into the layout, is late enough for the IDs to have their usual size.
        self._start = bits.tick_start(max(bits.epoch, 1_735_689_600_000) + 86_400_000)

    def next_block(self, last: Block, wanted: int) -> Block:
        bits = self._bits
        tick, sequence = divmod(next(self._positions), bits.capacity)
        start = self._start + tick * bits.tick_ms
        block = tick_block(self, bits, start, self.worker_id, sequence, sequence + 1, float("-inf"))
        block.until = 0
        return block

    def is_ready(self) -> bool:
        return True

    def close(self, last: Block, *, release: bool) -> None:
        pass
