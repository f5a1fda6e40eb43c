"""The source of blocks for a leased worker ID, and the heartbeat that keeps the lease."""

from __future__ import annotations

from collections.abc import Callable
from random import Random, SystemRandom

from ..conf import Config
from ..core.clock import Host
from ..core.errors import WorkerUnavailable
from ..core.generator import Block, NotYet
from ..core.layout import bits_of
from ..db.connections import Database, Refused
from ..leases.events import Events
from ..leases.protocol import SUSPENDED, Lease, Window
from ..process.thread import DaemonThread

POLL_SECONDS = 0.001
SETTLE_SECONDS = 0.25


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
    ) -> None:
        self.lease = Lease(config, database, events, after, host, random)
        self._new_source: Callable[[int], LeasedSource] = lambda after: LeasedSource(
            config, database, events, after, host, random, background
        )
        self._config = config
        self._events = events
        self._monotonic, self._wall = host.monotonic, host.wall
        self._random = random
        self._bits = bits_of(config.layout)
        self._heartbeat = background("django_snowflake heartbeat", self._beat)
        self._wanted_at: float | None = None
        self._settling = False
        self._failures = 0
        self._failure = ""
        self._refused_until = float("-inf")
        self._closing = False
        self._release_after: int | None = None

    def next_block(self, last: Block, wanted: int) -> Block:
        lease, bits = self.lease, self._bits
        window = lease.window
        wall, monotonic = self._wall(), self._monotonic()
        if window and wall - monotonic > window.suspend_gap:
            lease.abandon(SUSPENDED)
        if lease.abandoned:
            self._heartbeat.wake()
            # The one case in which IDs step back. They come from a new grant, so none repeats.
            after = 0 if lease.stepped_back else last.until
            return Block.empty(self._new_source(after), after)
        if window is None or (self._settling and self._worth_waiting(monotonic)):
            raise self._no_window(monotonic)

        now = window.clock.at(monotonic)
        start = bits.tick_start(now)
        until = start + bits.tick_ms
        # These two tests keep IDs unique: the tick is ours, and we have not used it yet.
        if not self._within(window, start, until):
            raise self._no_window(monotonic)
        if start < last.until:
            raise NotYet(min(last.until - now, bits.tick_ms) / 1000)
        if monotonic > window.granted_at + self._config.lease_ttl / 2:  # The heartbeat is late.
            self._heartbeat.start()

        ran_out = start == last.until and next(last.counter) >= last.limit
        first = 0 if ran_out else bits.first_sequence()
        deadline = monotonic + (until - now) / 1000
        return Block.of_tick(
            self, bits, start, window.worker_id, range(first, bits.capacity), deadline
        )

    @staticmethod
    def _within(window: Window, start: int, until: int) -> bool:
        return window.start <= start and until <= window.end

    def _worth_waiting(self, monotonic: float) -> bool:
        """Whether to hold back the first ID until the heartbeat has gone to sleep.

        uWSGI may fork right after that ID, and a child can hang if a thread was busy then.
        """
        window = self.lease.window
        recent = window is not None and monotonic < window.granted_at + SETTLE_SECONDS
        return recent and not self._heartbeat.is_current

    def is_ready(self) -> bool:
        return self.seconds_left() > 0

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
        if self._wanted_at is None:
            return
        # The heartbeat does the release, so that it cannot cross a renewal, and so that a
        # silent database holds up this thread no longer than the timeout.
        self._heartbeat.wake()
        self._heartbeat.start()
        if release:
            self._heartbeat.join(self._config.lease_timeout)

    def _no_window(self, monotonic: float) -> NotYet:
        """See that a lease is on its way, and say what to report if it does not come."""
        self._wanted_at = monotonic
        self._heartbeat.start()
        timeout = self._config.lease_timeout
        if monotonic < self._refused_until or self._heartbeat.is_current:
            return NotYet(0, self._failure or "The heartbeat cannot wait for its own lease.")
        cause = self._failure or (
            f"The database {self._config.lease_database!r} did not answer. Check that it is "
            "running and can be reached."
        )
        problem = f"No worker ID could be leased within LEASE_TIMEOUT ({timeout:g} s). {cause}"
        return NotYet(POLL_SECONDS, problem, timeout)

    def _beat(self) -> float | None:
        """One step of the heartbeat. Returns the pause before the next, or None to stop."""
        closing, self._settling = self._closing, self.lease.window is None
        try:
            if not closing:
                self.lease.beat()
            elif self._release_after is not None:
                self.lease.release(self._release_after)
        except Exception as error:  # Any error is passed on to the callers that are waiting.
            self._failure = str(error) if isinstance(error, WorkerUnavailable) else repr(error)
            self._failures += 1
            self._events.failed(self._failure)
            if isinstance(error, Refused):
                self._refused_until = self._monotonic() + 1
        else:
            self._failure, self._failures, self._refused_until = "", 0, float("-inf")
        self._events.publish(close_connections=self._heartbeat.is_current)
        self._settling = False
        return None if closing or self.lease.abandoned else self._pause()

    def _pause(self) -> float | None:
        ttl, timeout = self._config.lease_ttl, self._config.lease_timeout
        if not self._failures:
            # If the process was paused during this beat, little of the lease may be left.
            return min(ttl / 3, self.seconds_left() / 2)
        awaited = self._wanted_at is not None and self._monotonic() < self._wanted_at + timeout
        if not (awaited or self.is_ready() or self._closing):
            return None  # The next caller starts the thread again.
        longest = min(1.0, ttl / 6, timeout / 5)
        return min(longest, 0.02 * (1 << min(self._failures, 8))) * self._random.uniform(0.5, 1)
