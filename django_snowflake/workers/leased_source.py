"""Choosing the ticks of a lease's window from which the generator issues IDs."""

from __future__ import annotations

from collections.abc import Callable

from ..core.generator import Block, Mode, NotYet, Source, tick_block
from ..core.threads import DaemonThread
from .borrowing import MAX_AGE_MS
from .heartbeat import POLL_SECONDS, Heartbeat
from .lease import SUSPEND_SECONDS, SUSPENDED, Lease, Window

SETTLE_SECONDS = 0.25  # How long a first ID waits at most for the heartbeat to go to sleep.
BEHIND_MS = 1000  # A batch may begin this far back.
AHEAD_TICKS = 100  # A tick that is dated ahead serves for this many real ones, if it lasts.


class LeasedSource(Source):
    def __init__(
        self,
        lease: Lease,
        on_idle: Callable[[], None] = lambda: None,
        thread_class: Callable[[str, Callable[[], float | None]], DaemonThread] = DaemonThread,
    ) -> None:
        self.lease = lease
        self.heartbeat = Heartbeat(lease, on_idle, thread_class)
        self._on_idle, self._thread_class = on_idle, thread_class
        self._monotonic, self._wall = lease.host.monotonic, lease.host.wall
        self._bits = lease.config.bits
        self._ahead_at = 0  # The real tick in which the last block was dated ahead.
        self._stepped_back = False

    def next_block(self, last: Block, wanted: int) -> Block:
        lease, heartbeat, bits = self.lease, self.heartbeat, self._bits
        window = lease.window
        wall, monotonic = self._wall(), self._monotonic()
        heartbeat.asked_at = monotonic
        if window and wall - monotonic > window.suspend_gap:
            lease.abandon(SUSPENDED)
        if lease.abandoned:
            heartbeat.thread.wake()
            # The one case in which IDs step back. They come from a new grant, so none repeats.
            after = 0 if self._stepped_back else last.until
            successor = LeasedSource(lease.successor(after), self._on_idle, self._thread_class)
            return Block.empty(successor, after)
        if window is None:
            raise heartbeat.wait_for_window(monotonic, wanted)
        # uWSGI may fork right after the first ID, and a child can hang if a thread was busy then.
        is_new = heartbeat.is_acquiring and monotonic < window.granted_at + SETTLE_SECONDS
        if is_new and not heartbeat.thread.is_current:
            raise NotYet(POLL_SECONDS)  # The lease is held, so no timeout or old failure applies.

        if window.is_borrowed:
            return self._borrowed_block(window, last, wanted, monotonic)
        now = monotonic * 1000 + window.clock.offset
        start = present = bits.tick_start(now)
        is_spent = next(last.counter) >= last.limit
        # A batch that needs several ticks, or the rest of one, takes those that passed unused.
        # Those before the lease was taken may have been used by a host with a fixed WORKER_ID.
        if bits.is_small and (wanted > bits.capacity or (wanted > 1 and is_spent and last.limit)):
            earliest = max(present - BEHIND_MS, lease.acquired_at)
            first_own = max(earliest, last.until, window.start, window.gap.stop)
            start = min(present, bits.next_boundary(first_own))
        # These two tests keep IDs unique: we have not used the tick yet, and it is ours.
        if start < last.until or start < window.start or start < window.gap.stop:
            first_free = max(start, last.until, bits.next_boundary(window.start))
            if first_free in window.gap:
                first_free = window.gap.stop
            if first_free > start:
                start = self._later_tick(first_free, now)
        until = start + bits.tick_ms
        if not window.covers(start, until):
            raise heartbeat.wait_for_window(monotonic, wanted)
        if (monotonic - window.granted_at) * 1000 > window.held_until - now:
            heartbeat.thread.start()  # Half of the lease has passed, so the thread may have died.

        lease.used_until, heartbeat.waiting_since = until, None
        ran_out = start == last.until and is_spent
        first = 0 if ran_out or start < present else None
        lasts = until - now if start <= now else min(until - now, AHEAD_TICKS * bits.tick_ms)
        deadline = monotonic + lasts / 1000
        return tick_block(self, bits, start, window.worker_id, first, bits.capacity, deadline)[0]

    def _borrowed_block(self, window: Window, last: Block, wanted: int, monotonic: float) -> Block:
        lease, bits, now = self.lease, self._bits, window.clock.at(monotonic)
        start = bits.next_boundary(max(window.start, last.until))
        until = start + bits.tick_ms
        if window.covers(start, until) and now < until + MAX_AGE_MS:
            lease.used_until, self.heartbeat.waiting_since = until, None
            first = None if wanted == 1 else 0
            deadline = monotonic + (until + MAX_AGE_MS - now) / 1000
            return tick_block(self, bits, start, window.worker_id, first, bits.capacity, deadline)[
                0
            ]
        # A busy borrower lets its ticks pass before it takes more, which leaves some for others.
        borrower = lease.borrower
        if borrower and last.until - bits.tick_ms > borrower.present(now):
            self._check_clock(last.until, now)
            problem = "The lease database's clock has gone back. Wait for it to catch up."
            raise NotYet(bits.tick_ms / 1000, problem, max(lease.config.lease_timeout, 4))
        raise self.heartbeat.wait_for_window(monotonic, wanted)

    def _check_clock(self, first_free: int, now: float) -> None:
        ttl_ms = (self.lease.config.lease_ttl + SUSPEND_SECONDS) * 1000
        if first_free > now + ttl_ms + 2 * self._bits.tick_ms:
            self._stepped_back = True
            self.lease.abandon("the database's clock went back by more than LEASE_TTL")
            raise NotYet(0)

    def _later_tick(self, first_free: int, now: float) -> int:
        """Wait for the first free tick if it is the next. If it is further off, use it now.

        That happens after a failover, and after the database's clock has gone back. Such ticks
        are used half as fast as real ones pass, at most, so that the clock catches up.
        """
        tick_ms, present = self._bits.tick_ms, self._bits.tick_start(now)
        self._check_clock(first_free, now)
        if first_free == present + tick_ms or 0 <= present - self._ahead_at <= tick_ms:
            raise NotYet((present + tick_ms - now) / 1000)
        self._ahead_at = present
        return first_free

    @property
    def mode(self) -> Mode:  # type: ignore[override]
        return "borrowing" if self.lease.borrower else "leased"

    @property
    def worker_id(self) -> int | None:  # type: ignore[override]
        window = self.lease.window
        return window.worker_id if window and self.is_ready() else None

    def is_ready(self) -> bool:
        return self.seconds_left() > 0

    def is_failing(self) -> bool:
        has_failed = self.heartbeat.failure or self.heartbeat.has_timed_out(self._monotonic())
        return bool(has_failed) and not self.is_ready()

    def seconds_left(self) -> float:
        window = self.lease.window
        if window is None or self.lease.abandoned:
            return 0.0
        return max(0.0, window.end - window.clock.at(self._monotonic())) / 1000

    def close(self, last: Block, *, release: bool) -> None:
        if not release:
            self.lease.abandon("reset() was called")
        self.heartbeat.stop(last.until if release else None)
