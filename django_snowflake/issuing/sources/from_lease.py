"""The source of blocks for a leased worker ID, and the heartbeat that keeps the lease."""

from __future__ import annotations

from collections.abc import Callable
from random import Random, SystemRandom

from ...conf import Config
from ...core.clock import Host
from ...core.errors import Refused, Unreachable, WorkerUnavailable
from ...core.generator import Block, NotYet, tick_block
from ...core.layout import bits_of
from ..db.connections import Database
from ..leases.events import Events
from ..leases.protocol import SUSPEND_SECONDS, SUSPENDED, Lease, Window
from ..process.thread import DaemonThread

POLL_SECONDS = 0.001
SETTLE_SECONDS = 0.25
BEHIND_MS = 1000  # A batch may begin this far back.
AHEAD_TICKS = 100  # A tick that is dated ahead serves for this many real ones, if it lasts.


class LeasedSource:
    def __init__(
        self,
        config: Config,
        database: Database,
        events: Events,
        after: int,
        host: Host = Host(),  # noqa: B008 - It is immutable.
        random: Random = SystemRandom(),  # noqa: B008 - It has no state for a child to inherit.
        background: Callable[[str, Callable[[], float | None]], DaemonThread] = DaemonThread,
        on_idle: Callable[[], None] = lambda: None,
    ) -> None:
        self.lease = Lease(config, database, events, after, host, random)
        self._new_source: Callable[[int], LeasedSource] = lambda after: LeasedSource(
            config, database, events, after, host, random, background, on_idle
        )
        self._config = config
        self._events = events
        self._monotonic, self._wall = host.monotonic, host.wall
        self._random = random
        self._on_idle = on_idle
        self._bits = bits_of(config.layout)
        self._heartbeat = background("django_snowflake heartbeat", self._beat)
        self._asked_at: float | None = None  # When a block was last asked for.
        self._waiting_since: float | None = None  # Since when callers have had no window.
        self._ahead_at = 0  # The real tick in which the last block was dated ahead.
        self._stepped_back = False
        self._settling = False
        self._failures = 0
        self._failure = ""
        self._is_down = True  # Until the database has answered, if only with an error.
        self._refused_until = float("-inf")
        self._closing = False
        self._release_after: int | None = None

    def next_block(self, last: Block, wanted: int) -> Block:
        lease, bits = self.lease, self._bits
        window = lease.window
        wall, monotonic = self._wall(), self._monotonic()
        self._asked_at = monotonic
        if window and wall - monotonic > window.suspend_gap:
            lease.abandon(SUSPENDED)
        if lease.abandoned:
            self._heartbeat.wake()
            # The one case in which IDs step back. They come from a new grant, so none repeats.
            after = 0 if self._stepped_back else last.until
            return Block.empty(self._new_source(after), after)
        if window is None:
            raise self._no_window(monotonic)
        if self._settling and self._worth_waiting(window, monotonic):
            raise NotYet(POLL_SECONDS)  # The lease is held, so no timeout or old failure applies.

        now = monotonic * 1000 + window.clock.offset
        start = present = bits.tick_start(now)
        spent = next(last.counter) >= last.limit
        # A batch that needs several ticks, or the rest of one, takes those that passed unused.
        # Those before the lease was taken may have been used by a host with a fixed WORKER_ID.
        if bits.is_small and (wanted > bits.capacity or (wanted > 1 and spent and last.limit)):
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
        if not self._within(window, start, until):
            raise self._no_window(monotonic)
        if (monotonic - window.granted_at) * 1000 > window.held_until - now:
            self._heartbeat.start()  # Half of the lease has passed, so the thread may have died.

        lease.used_until, self._waiting_since = until, None
        ran_out = start == last.until and spent
        first = 0 if ran_out or start < present else bits.first_sequence()
        lasts = until - now if start <= now else min(until - now, AHEAD_TICKS * bits.tick_ms)
        deadline = monotonic + lasts / 1000
        return tick_block(self, bits, start, window.worker_id, first, bits.capacity, deadline)

    def _later_tick(self, first_free: int, now: float) -> int:
        """Wait for the first free tick if it is the next. If it is further off, use it now.

        That happens after a failover, and after the database's clock has gone back. Such ticks
        are used half as fast as real ones pass, at most, so that the clock catches up.
        """
        tick_ms, present = self._bits.tick_ms, self._bits.tick_start(now)
        if first_free > now + (self._config.lease_ttl + SUSPEND_SECONDS) * 1000 + 2 * tick_ms:
            self._stepped_back = True
            self.lease.abandon("the database's clock went back by more than LEASE_TTL")
            raise NotYet(0)
        if first_free == present + tick_ms or 0 <= present - self._ahead_at <= tick_ms:
            raise NotYet((present + tick_ms - now) / 1000)
        self._ahead_at = present
        return first_free

    @staticmethod
    def _within(window: Window, start: int, until: int) -> bool:
        in_gap = start < window.gap.stop and start in window.gap
        return window.start <= start and until <= window.end and not in_gap

    def _worth_waiting(self, window: Window, monotonic: float) -> bool:
        """Whether to hold back the first ID until the heartbeat has gone to sleep.

        uWSGI may fork right after that ID, and a child can hang if a thread was busy then.
        """
        return monotonic < window.granted_at + SETTLE_SECONDS and not self._heartbeat.is_current

    def is_ready(self) -> bool:
        return self.seconds_left() > 0

    def is_failing(self) -> bool:
        """Whether a caller would get no ID, as far as is known without asking for one."""
        stalled = self._waiting_since is not None and self._has_timed_out(self._monotonic())
        return (bool(self._failure) or stalled) and not self.is_ready()

    def seconds_left(self) -> float:
        window = self.lease.window
        if window is None or self.lease.abandoned:
            return 0.0
        return max(0.0, window.end - window.clock.at(self._monotonic())) / 1000

    def close(self, last: Block, *, release: bool) -> None:
        if release:
            self._release_after = last.until
        else:
            self.lease.abandon("reset() was called")
        self._closing = True
        if self._asked_at is None:
            return
        # The heartbeat does the release, so that it cannot cross a renewal, and so that a
        # silent database holds up this thread no longer than the timeout.
        self._heartbeat.wake()
        self._heartbeat.start()
        if release:
            self._heartbeat.join(self._config.lease_timeout)

    def _has_timed_out(self, monotonic: float) -> bool:
        since = self._waiting_since
        return since is not None and monotonic >= since + self._config.lease_timeout

    def _no_window(self, monotonic: float) -> NotYet:
        """See that a lease is on its way, and say what to report if it does not come."""
        if self._waiting_since is None:
            # A little is taken off, since a caller gives up just before its timeout ends.
            self._waiting_since = monotonic - 2 * POLL_SECONDS
        self._heartbeat.start()
        timeout = self._config.lease_timeout
        if monotonic < self._refused_until or self._heartbeat.is_current:
            return NotYet(0, self._failure or "The heartbeat cannot wait for its own lease.")
        cause = self._failure or (
            f"The database {self._config.lease_database!r} did not answer. Check that it is "
            "running and can be reached."
        )
        problem = f"No worker ID could be leased within LEASE_TIMEOUT ({timeout:g} s). {cause}"
        # While the database is down, one timeout is enough. The heartbeat goes on trying.
        given_up = self._is_down and self._has_timed_out(monotonic)
        return NotYet(POLL_SECONDS, problem, 0 if given_up else timeout)

    def _beat(self) -> float | None:
        """One step of the heartbeat. Returns the pause before the next, or None to stop."""
        if not self._closing and self._seconds_until_idle() <= 0:
            self._on_idle()
        closing, self._settling = self._closing, self.lease.window is None
        try:
            if not closing:
                self.lease.beat()
            elif self._release_after is not None:
                self.lease.release(self._release_after)
        except Exception as error:  # Any error is passed on to the callers that are waiting.
            self._failure = str(error) if isinstance(error, WorkerUnavailable) else repr(error)
            self._failures += 1
            self._is_down = isinstance(error, Unreachable)
            self._events.failed(self._failure)
            if isinstance(error, Refused):
                self._refused_until = self._monotonic() + 1
        else:
            self._failure, self._failures, self._refused_until = "", 0, float("-inf")
            self._waiting_since, self._is_down = None, True
        # Closing a caller's connections would roll back its transaction, and raise no error.
        on_own_thread = self._heartbeat.is_current and not self._heartbeat.is_borrowed
        self._events.publish(close_connections=on_own_thread)
        self._settling = False
        if closing or self.lease.abandoned:
            return None
        return max(0, min(self._pause(), self._seconds_until_idle()))

    def _seconds_until_idle(self) -> float:
        if self._config.lease_idle is None or self._asked_at is None:
            return float("inf")
        return self._asked_at + self._config.lease_idle - self._monotonic()

    def _pause(self) -> float:
        ttl, timeout, window = self._config.lease_ttl, self._config.lease_timeout, self.lease.window
        if self._failures or window is None:
            longest = min(1.0, ttl / 6, timeout / 5)
            return min(longest, 0.02 * (1 << min(self._failures, 8))) * self._random.uniform(0.5, 1)
        # Just after a failover, a window has few ticks, and gains them only as time passes.
        now = window.clock.at(self._monotonic())
        unused = max(window.unused(self.lease.used_until), min(300, ttl * 100))
        return min(unused, window.held_until - now) / 1000 / 3
