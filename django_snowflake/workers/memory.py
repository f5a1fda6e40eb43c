"""Issuing IDs with no lease: in a project's test run, and for a database that is in memory."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count
from types import FrameType

from django.db import connections

from ..core.clock import MONOTONIC, Clock
from ..core.generator import Block, NotYet, Source, tick_block
from ..core.layout import Layout, bits_of


class PrivateSource(Source):
    """For an in-memory database: a worker ID without a lease."""

    def __init__(self, layout: Layout, worker_id: int) -> None:
        self.worker_id: int = worker_id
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
        return tick_block(self, bits, start, self.worker_id, None, bits.capacity, deadline)[0]


class UsedTicks:
    """The next free sequence number of each tick that a test has issued IDs in."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.next_free: dict[int, int] = {}


class TestSource(Source):
    """For a user's tests: follows a frozen or travelling clock, and never sleeps."""

    def __init__(self, layout: Layout, worker_id: int, used: UsedTicks) -> None:
        self.worker_id: int = worker_id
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
            while (first := next_free.get(start)) == bits.capacity:
                start += bits.tick_ms
            # A tick's first ID may be round. It is then taken alone, and the block's rest is lost.
            size = 1 if first is None else wanted
            # Expired from the start, so that the next ID looks at the clock again.
            block, stop = tick_block(self, bits, start, self.worker_id, first, size, float("-inf"))
            next_free[start], self._spill = stop, (now, start)
        block.until = 0  # A source that follows need not wait for a faked time.
        return block


class RepeatableSource(Source):
    """For a user's snapshot tests: the same IDs on each run, whatever the clock says."""

    def __init__(self, layout: Layout, positions: Iterator[int]) -> None:
        self._bits = bits = bits_of(layout)
        self._positions = positions
        self.worker_id: int = bits.backdating_worker
        # A day into 2025, or into the layout, is late enough for the IDs to have their usual size.
        self._start = bits.tick_start(max(bits.epoch, 1_735_689_600_000) + 86_400_000)

    def next_block(self, last: Block, wanted: int) -> Block:
        bits = self._bits
        tick, sequence = divmod(next(self._positions), bits.capacity)
        start = self._start + tick * bits.tick_ms
        # Round numbers are not left out here, since users' snapshots hold these very values.
        id_ = bits.lowest_id(start) | self.worker_id << bits.worker_shift
        id_ += sequence * bits.sequence_step
        return Block(self, count(id_), id_ + 1, float("-inf"), 0)


# These modules are on the stack for as long as tests run, and at no other time. Their neighbours,
# such as unittest.mock, serve scripts too.
_RUNNERS = ("_pytest.main", "django.test.runner", "unittest.suite")

real_workers_wanted = 0  # How many django_snowflake.testing.real_workers() are open.
repeating: Iterator[int] | None = None  # Counts the IDs of an open repeatable_ids().
tickets: Counter[str] = Counter()  # The last number of each sequence that is kept in memory.
_configured_names: dict[str, object] = {}
_set_up_by_runner: object = None
_test_state: Mapping[str, object] | None = None  # A live view of the class that Django keeps it in.


def note_database_names() -> None:
    """Remember the names at start-up, before a test runner can have replaced them."""
    for alias, entry in connections.settings.items():
        _configured_names.setdefault(alias, entry["NAME"])


def under_test() -> bool:
    """Return True in a test run. Each tick asks, so the usual answer takes few steps."""
    global _set_up_by_runner, _test_state  # noqa: PLW0603
    if _test_state is None:
        # Not mail.outbox, which the locmem e-mail backend sets in production too.
        if "django.test.utils" not in sys.modules:
            return False
        state = getattr(sys.modules["django.test.utils"], "_TestState", None)
        if state is None:
            return False
        _test_state = vars(state)
    environment = _test_state["saved_data"] if "saved_data" in _test_state else None  # noqa: SIM401
    if environment is None or real_workers_wanted:
        return False
    # Django's tutorial has people set up the test environment in a shell, on their live database.
    if environment is not _set_up_by_runner:
        if not _runner_is_running():
            return _has_only_test_databases()
        _set_up_by_runner = environment
    return True


def _runner_is_running() -> bool:
    main = sys._current_frames().get(threading.main_thread().ident or 0)
    frame: FrameType | None
    for frame in (sys._getframe(), main):
        while frame:
            if frame.f_globals.get("__name__") in _RUNNERS:
                return True
            frame = frame.f_back  # noqa: PLW2901
    return False


def _has_only_test_databases() -> bool:
    """Return True if each alias has been pointed at a database such as Django makes for tests."""
    entries = connections.settings
    configured = {alias: _configured_names.get(alias, e["NAME"]) for alias, e in entries.items()}
    test_names = (
        "file:memorydb_",
        *(str(e["TEST"]["NAME"] or f"test_{configured[alias]}") for alias, e in entries.items()),
    )
    return all(
        entry["NAME"] != configured[alias] and str(entry["NAME"]).startswith(test_names)
        for alias, entry in entries.items()
    )
