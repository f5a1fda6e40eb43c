"""The background thread that acquires a lease, renews it, and gives it back."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from django.db import connections

from ..core.errors import Refused, Unreachable, WorkerUnavailable
from ..core.generator import NotYet
from ..core.threads import DaemonThread
from .lease import Lease

POLL_SECONDS = 0.001  # How often a caller that is waiting for a lease looks again.


@dataclass(frozen=True, slots=True)
class Failure:
    """Why the last heartbeat failed."""

    message: str
    count: int  # How many have failed in a row.
    is_unreachable: bool  # The database did not answer at all.
    refused_until: float  # Waiting will not help, so until then callers raise at once.


class Heartbeat:
    def __init__(
        self,
        lease: Lease,
        on_idle: Callable[[], None],
        thread_class: Callable[[str, Callable[[], float | None]], DaemonThread],
    ) -> None:
        self.thread = thread_class("django_snowflake heartbeat", self._step)
        self.failure: Failure | None = None
        self.asked_at: float | None = None  # When a caller last asked for a block.
        self.waiting_since: float | None = None  # Since when callers have found no window.
        self.is_acquiring = False
        self._lease, self._config = lease, lease.config
        self._monotonic = lease.host.monotonic
        self._on_idle = on_idle
        self._is_stopping = False
        self._release_after: int | None = None

    def wait_for_window(self, monotonic: float, wanted: int) -> NotYet:
        """See that a window is on its way, and say what to report if it does not come."""
        if self.waiting_since is None:
            # A little is taken off, since a caller gives up just before its timeout ends.
            self.waiting_since = monotonic - 2 * POLL_SECONDS
        if not self._lease.ticks_wanted:
            self._lease.ticks_wanted = math.ceil(wanted / self._config.bits.capacity)
            if self._lease.borrower:
                self.thread.wake()
        self.thread.start()
        failure, timeout = self.failure, self._config.lease_timeout
        if (failure and monotonic < failure.refused_until) or self.thread.is_current:
            own_thread = "The heartbeat cannot wait for its own lease."
            return NotYet(0, failure.message if failure else own_thread)
        silence = (
            f"The database {self._config.lease_database!r} did not answer. Check that it is "
            "running and can be reached."
        )
        cause = failure.message if failure else silence
        problem = f"No worker ID could be leased within LEASE_TIMEOUT ({timeout:g} s). {cause}"
        # While the database is down, one timeout is enough. The heartbeat goes on trying.
        is_down = (failure is None or failure.is_unreachable) and self.has_timed_out(monotonic)
        return NotYet(POLL_SECONDS, problem, 0 if is_down else timeout)

    def has_timed_out(self, monotonic: float) -> bool:
        since = self.waiting_since
        return since is not None and monotonic >= since + self._config.lease_timeout

    def stop(self, release_after: int | None) -> None:
        """End the thread. Given a time, it first gives back the part of the lease after that."""
        self._release_after, self._is_stopping = release_after, True
        if self.asked_at is None:
            return
        # The thread does the release, so that it cannot cross a renewal, and so that a silent
        # database holds up the caller no longer than the timeout.
        self.thread.wake()
        self.thread.start()
        if release_after is not None:
            self.thread.join(self._config.lease_timeout)

    def _step(self) -> float | None:
        """Renew, acquire or release the lease. Return the seconds to pause, or None to stop."""
        lease = self._lease
        if not self._is_stopping and self._seconds_until_idle() <= 0:
            self._on_idle()
        is_stopping, self.is_acquiring = self._is_stopping, lease.window is None
        try:
            if not is_stopping:
                lease.renew_or_acquire()
            elif self._release_after is not None:
                lease.release(self._release_after)
        except Exception as error:  # Any error is passed on to the callers that are waiting.
            self.failure = Failure(
                message=str(error) if isinstance(error, WorkerUnavailable) else repr(error),
                count=self.failure.count + 1 if self.failure else 1,
                is_unreachable=isinstance(error, Unreachable),
                refused_until=self._monotonic() + 1 if isinstance(error, Refused) else -math.inf,
            )
            lease.events.failed(self.failure.message)
        else:
            self.failure = self.waiting_since = None
        lease.events.publish()
        # Receivers may have opened connections, which Django closes only at the end of a request.
        # Closing those of a caller's thread would roll back its transaction, and raise no error.
        if self.thread.is_current and not self.thread.runs_on_caller:
            connections.close_all()
        self.is_acquiring = False
        if is_stopping or lease.abandoned:
            return None
        return max(0, min(self._pause(), self._seconds_until_idle()))

    def _seconds_until_idle(self) -> float:
        if self._config.lease_idle is None or self.asked_at is None:
            return math.inf
        return self.asked_at + self._config.lease_idle - self._monotonic()

    def _pause(self) -> float:
        lease, window, ttl = self._lease, self._lease.window, self._config.lease_ttl
        if lease.borrower and not self.failure:
            return ttl  # A caller that needs ticks wakes the thread.
        if self.failure or window is None:
            longest = min(1.0, ttl / 6, self._config.lease_timeout / 5)
            backoff = 0.02 * (1 << min(self.failure.count if self.failure else 0, 8))
            return min(longest, backoff) * lease.random.uniform(0.5, 1)
        # Just after a failover, a window has few ticks, and gains them only as time passes.
        now = window.clock.at(self._monotonic())
        unused = max(window.unused(lease.used_until), min(300, ttl * 100))
        return min(unused, window.held_until - now) / 1000 / 3
