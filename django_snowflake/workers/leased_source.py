"""Choosing the ticks of a lease's window from which the generator issues IDs."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

from ..core.generator import Block, Mode, NotYet, Source, tick_block
from ..core.threads import DaemonThread
from ..db.connections import on_event_loop
from ..db.lending import in_transaction
from .borrowing import MAX_AGE_MS
from .heartbeat import LONGEST_POLL_SECONDS, POLL_SECONDS, Heartbeat
from .lease import SUSPEND_SECONDS, SUSPENDED, Lease, Window

SETTLE_SECONDS = 0.25  # How long a first ID waits at most for the heartbeat to go to sleep.
BEHIND_MS = 1000  # A batch may begin this far back.
REQUEST_SECONDS = 30  # A tick that is borrowed as a request begins serves it for this long.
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
        self._request_began = -inf  # The last one that may write, by the monotonic clock.

    def next_block(self, last: Block, wanted: int) -> Block:
        heartbeat, window = self.heartbeat, self.lease.window
        wall, monotonic = self._wall(), self._monotonic()
        heartbeat.asked_at, heartbeat.is_needed = monotonic, True
        if self.lease.abandoned or (window and wall - monotonic > window.suspend_gap):
            return self._start_again(last)
        if window is None:
            raise heartbeat.wait_for_window(monotonic, wanted)
        if heartbeat.is_acquiring:
            self._let_heartbeat_settle(window, monotonic)
        if window.is_borrowed:
            return self._borrowed_block(window, last, wanted, monotonic)
        return self._leased_block(window, last, wanted, monotonic)

    def prepare(self, last: Block, *, may_write: bool) -> Block | None:
        heartbeat, window = self.heartbeat, self.lease.window
        wall, monotonic = self._wall(), self._monotonic()
        if may_write:
            heartbeat.asked_at = self._request_began = monotonic
            if self.lease.abandoned or (window and wall - monotonic > window.suspend_gap):
                return self._start_again(last)
            if window is None or not self._has_tick_in_hand(window, last, monotonic):
                # A borrower's second tick is in hand for when the first is used up or too old.
                heartbeat.replace_early(window, ticks=2)
                return None
        if window and not window.is_borrowed and window.is_half_over(monotonic):
            heartbeat.catch_up(may_connect=may_write)
        return None

    def _start_again(self, last: Block) -> Block:
        """Leave an abandoned lease for a new one."""
        self.lease.abandon(SUSPENDED)  # Any other reason has been given already.
        self.heartbeat.thread.wake()
        # The one case in which IDs step back. They come from a new grant, so none repeats.
        after = 0 if self._stepped_back else last.until
        successor = LeasedSource(self.lease.successor(after), self._on_idle, self._thread_class)
        return Block.empty(successor, after)

    def _let_heartbeat_settle(self, window: Window, monotonic: float) -> None:
        # uWSGI may fork right after the first ID, and a child can hang if a thread was busy then.
        if monotonic < window.granted_at + SETTLE_SECONDS and not self.heartbeat.thread.is_current:
            raise NotYet(POLL_SECONDS)  # The lease is held, so no timeout or old failure applies.

    def _leased_block(self, window: Window, last: Block, wanted: int, monotonic: float) -> Block:
        bits, now = self._bits, monotonic * 1000 + window.clock.offset
        start = present = bits.tick_start(now)
        is_spent = next(last.counter) >= last.limit
        if bits.is_small and (wanted > bits.capacity or (wanted > 1 and is_spent and last.limit)):
            start = self._earliest_unused_tick(window, last, present)
        # These two tests keep IDs unique: we have not used the tick yet, and it is ours.
        if start < last.until or start < window.start or start < window.gap.stop:
            start = self._first_free_tick(window, last, start, now)
        until = start + bits.tick_ms
        if not window.covers(start, until):
            raise self.heartbeat.wait_for_window(monotonic, wanted)
        if window.is_half_over(monotonic):
            self.heartbeat.catch_up()

        self.lease.used_until, self.heartbeat.waiting_since = until, None
        ran_out = start == last.until and is_spent
        first = 0 if ran_out or start < present else None
        lasts = until - now if start <= now else min(until - now, AHEAD_TICKS * bits.tick_ms)
        deadline = monotonic + lasts / 1000
        return tick_block(self, bits, start, window.worker_id, first, bits.capacity, deadline)[0]

    def _earliest_unused_tick(self, window: Window, last: Block, present: int) -> int:
        """Let a batch that needs several ticks, or the rest of one, take those that have passed."""
        # Those before the lease was taken may have been used by a host with a fixed WORKER_ID.
        earliest = max(present - BEHIND_MS, self.lease.acquired_at)
        first_own = max(earliest, last.until, window.start, window.gap.stop)
        return min(present, self._bits.next_boundary(first_own))

    def _first_free_tick(self, window: Window, last: Block, start: int, now: float) -> int:
        first_free = max(start, last.until, self._bits.next_boundary(window.start))
        if first_free in window.gap:
            first_free = window.gap.stop
        return self._later_tick(first_free, now) if first_free > start else start

    def _borrowed_block(self, window: Window, last: Block, wanted: int, monotonic: float) -> Block:
        lease, bits, now = self.lease, self._bits, window.clock.at(monotonic)
        start = bits.next_boundary(max(window.start, last.until))
        until = start + bits.tick_ms
        lasts = until + MAX_AGE_MS - now
        if lasts <= 0 and (
            self._keeps_tick_of_request(window, until, monotonic)
            or self._has_just_arrived(window, until, monotonic)
        ):
            lasts = bits.tick_ms
        if window.covers(start, until) and lasts > 0:
            lease.used_until, self.heartbeat.waiting_since = until, None
            first, deadline = None if wanted == 1 else 0, monotonic + lasts / 1000
            block, _ = tick_block(
                self, bits, start, window.worker_id, first, bits.capacity, deadline
            )
            return block
        has_expired = monotonic >= last.deadline  # Otherwise it has been used up.
        if has_expired and self._keeps_tick_of_request(window, last.until, monotonic):
            # The clock is read again, or a block that is used up could always seem expired.
            return last.prolonged(self._monotonic() + bits.tick_ms / 1000)
        if self._is_ahead_of_borrowers(last, now):
            self._check_clock(last.until, now)
            problem = "The lease database's clock has gone back. Wait for it to catch up."
            raise NotYet(bits.tick_ms / 1000, problem, max(lease.config.lease_timeout, 4))
        raise self.heartbeat.wait_for_window(monotonic, wanted)

    def _keeps_tick_of_request(self, window: Window, until: int, monotonic: float) -> bool:
        """Return True if a tick was new as a request began, and fetching another would stall."""
        began = self._request_began
        was_new = (
            monotonic < began + REQUEST_SECONDS and window.clock.at(began) < until + MAX_AGE_MS
        )
        return was_new and (in_transaction() or on_event_loop())

    def _has_just_arrived(self, window: Window, until: int, monotonic: float) -> bool:
        """Return True for a tick that grew old on its way from a database that is overloaded.

        Were it thrown away, every borrower would ask again and again, and keep the database so.
        """
        age = (window.clock.at(monotonic) - until) / 1000
        is_new = monotonic < window.granted_at + 2 * LONGEST_POLL_SECONDS
        return is_new and age < self.lease.config.lease_timeout

    def _is_ahead_of_borrowers(self, last: Block, now: float) -> bool:
        """Return True while a busy borrower lets its ticks pass, which leaves some for others."""
        borrower = self.lease.borrower
        return bool(borrower and last.until - self._bits.tick_ms > borrower.present(now))

    def _has_tick_in_hand(self, window: Window, last: Block, monotonic: float) -> bool:
        now = window.clock.at(monotonic)
        if not window.is_borrowed:
            return now < window.end
        until = self._bits.next_boundary(max(window.start, last.until)) + self._bits.tick_ms
        return until <= window.end and now < until + MAX_AGE_MS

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
        heartbeat = self.heartbeat
        # Without a connection to spare, callers still get IDs unless one has waited in vain.
        has_failed = heartbeat.is_needed and heartbeat.failure and not heartbeat.lacks_connection
        return (
            bool(has_failed or heartbeat.has_timed_out(self._monotonic())) and not self.is_ready()
        )

    def seconds_left(self) -> float:
        window = self.lease.window
        if window is None or self.lease.abandoned:
            return 0.0
        return max(0.0, window.end - window.clock.at(self._monotonic())) / 1000

    def close(self, last: Block, *, release: bool) -> None:
        if not release:
            self.lease.abandon("reset() was called")
        self.heartbeat.stop(last.until if release else None)
