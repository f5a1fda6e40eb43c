"""Acquiring a lease, renewing it and giving it back, on a background thread.

If that thread is refused a connection, callers take its steps on their own connections. So do
requests as they begin, and borrowers, for whom connecting would be most of the work.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from django.db import connections

from ..core.errors import NoSpareConnection, Refused, Unreachable, WorkerUnavailable
from ..core.generator import NotYet
from ..core.threads import DaemonThread
from ..db.connections import Database
from ..db.lending import Lender
from .lease import Lease, Window

POLL_SECONDS = 0.001  # How soon a caller that is waiting for a lease looks again.
LONGEST_POLL_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Failure:
    """Why the thread's last step failed."""

    message: str
    count: int  # How many have failed in a row.
    is_unreachable: bool  # The database did not answer at all.
    lacks_connection: bool
    refused_until: float  # Waiting will not help, so until then callers raise at once.


def _poll_pause(waited: float) -> float:
    """Look less often as a wait goes on, or many waiters would use up the processor."""
    return min(max(POLL_SECONDS, waited / 10), LONGEST_POLL_SECONDS)


class Heartbeat:
    def __init__(
        self,
        lease: Lease,
        on_idle: Callable[[], None],
        thread_class: Callable[[str, Callable[[], float | None]], DaemonThread],
    ) -> None:
        self.thread = thread_class("django_snowflake heartbeat", self._step)
        self.failure: Failure | None = None
        self.asked_at: float | None = None  # When a caller or a request last asked for a window.
        self.waiting_since: float | None = None  # Since when callers have found no window.
        self.is_needed = False  # Whether an ID has been asked for, and not just a request begun.
        self.is_acquiring = False
        self._lease, self._config = lease, lease.config
        self._monotonic = lease.host.monotonic
        self._lender = Lender(lease.database, self._monotonic)
        # Steps must not cross. Nobody waits for this lock, so a signal handler cannot hang on it.
        self._turn = threading.Lock()
        self._due_at = -math.inf  # After a caller's step, the thread's next one can wait.
        self._has_held_up_request = False  # After one timeout, no request waits until a success.
        self._on_idle = on_idle
        self._is_stopping = False
        self._release_after: int | None = None

    @property
    def lacks_connection(self) -> bool:
        return bool((failure := self.failure) and failure.lacks_connection)

    def wait_for_window(self, monotonic: float, wanted: int) -> NotYet:
        """See that a window is on its way, and say what to report if it does not come."""
        if (since := self.waiting_since) is None:
            self.waiting_since = since = monotonic
            if self.failure:
                self.thread.wake()
        ticks = math.ceil(wanted / self._config.bits.capacity)
        is_lending = self._ask(ticks, is_request=False)
        has_stepped = is_lending and not self._turn.locked()
        failure, timeout = self.failure, self._config.lease_timeout
        if (failure and monotonic < failure.refused_until) or self.thread.is_current:
            own_thread = "The heartbeat cannot wait for its own lease."
            return NotYet(0, failure.message if failure else own_thread)
        silence = (
            f"The database {self._config.lease_database!r} did not answer. Check that it is "
            "running and can be reached."
        )
        cause = failure.message if failure else silence
        is_silent = failure is None or failure.is_unreachable
        if is_silent:
            cause += self._lender.explain("django_snowflake.next_id()")
        problem = f"No worker ID could be leased within LEASE_TIMEOUT ({timeout:g} s). {cause}"
        # A thread that is being refused a connection soon leaves the turn to this caller.
        is_worth_waiting = has_stepped or (is_lending and self.lacks_connection)
        # While the database is down, one timeout is enough. The heartbeat goes on trying.
        is_down = is_silent and not is_worth_waiting and self.has_timed_out(monotonic)
        pause = 0 if has_stepped else _poll_pause(monotonic - since)
        return NotYet(pause, problem, 0 if is_down else timeout)

    def replace_early(self, window: Window | None, ticks: int) -> None:
        """Wait for the next window as a request begins, unless leases are known to be down."""
        began = self._monotonic()
        while self._lease.window is window or self.is_acquiring or self._turn.locked():
            lacked_connection = self.lacks_connection
            if self._lease.window is window and not self._ask(ticks, is_request=True):
                is_down = lacked_connection or (self.failure and not self.lacks_connection)
                if is_down or self._has_held_up_request:
                    return
            if self._lease.abandoned or self._is_stopping:
                return
            if (waited := self._monotonic() - began) > self._config.lease_timeout:
                self._has_held_up_request = True
                return
            time.sleep(_poll_pause(waited))

    def catch_up(self, *, may_connect: bool = False) -> None:
        """Renew a lease that is half over, since the thread may have died or be refused."""
        if self.lacks_connection:
            self._step_on_caller(may_connect=may_connect)
        self.thread.start()

    def _ask(self, ticks: int, *, is_request: bool) -> bool:
        """Take a step on the caller's connection and return True, or leave it to the thread."""
        lease = self._lease
        lease.ticks_wanted = lease.ticks_wanted or ticks
        # A second connection could be the one that another process of the site is about to open.
        may_lend = self.lacks_connection or (not self.failure if is_request else lease.borrower)
        if may_lend and self._step_on_caller(may_connect=self.lacks_connection):
            return True
        if lease.borrower and not self.failure:
            self.thread.wake()
        self.thread.start()
        return False

    def _step_on_caller(self, *, may_connect: bool) -> bool:
        def step(database: Database) -> None:
            if not self._turn.acquire(blocking=False):
                return
            try:
                if not self._is_stopping:
                    self._lease.renew_or_acquire(database)
                    self.failure = self.failure if self.lacks_connection else None
                    self.waiting_since, self._has_held_up_request = None, False
                    # Where connections are scarce, callers renew at half time, before the thread.
                    pause = self._pause_after_success() * (2 if self.lacks_connection else 1)
                    self._due_at = self._monotonic() + pause
            finally:
                self._turn.release()
                # The thread sends the signals, so no receiver runs in the caller's transaction.
                self.thread.wake()
                self.thread.start()

        # While somebody else has the turn, a step is on its way.
        return self._turn.locked() or self._lender.run(step, may_connect=may_connect)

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
        """Take the thread's turn. Return the seconds to pause, or None to stop."""
        lease = self._lease
        if not self._is_stopping and self._seconds_until_idle() <= 0:
            self._on_idle()
        if not self._turn.acquire(blocking=False):
            return self._config.lease_timeout  # The caller that has it will wake this thread.
        try:
            is_stopping, rest = self._is_stopping, self._due_at - self._monotonic()
            is_due = is_stopping or lease.ticks_wanted or rest <= 0
            if is_due:
                self.is_acquiring = lease.window is None
                self._use_database(is_stopping=is_stopping)
        finally:
            self._turn.release()
        lease.events.publish()
        # Receivers may have opened connections, which Django closes only at the end of a request.
        # Closing those of a caller's thread would roll back its transaction, and raise no error.
        if self.thread.is_current and not self.thread.runs_on_caller:
            connections.close_all()
        self.is_acquiring = False
        if is_stopping or lease.abandoned:
            return None
        return max(0, min(self._pause() if is_due else rest, self._seconds_until_idle()))

    def _use_database(self, *, is_stopping: bool) -> None:
        """Renew, acquire or release the lease."""
        lease = self._lease
        try:
            if not is_stopping:
                lease.renew_or_acquire(lease.database)
            elif self._release_after is not None:
                lease.release(self._release_after)
        except Exception as error:  # Any error is passed on to the callers that are waiting.
            is_old_news = self.lacks_connection and isinstance(error, NoSpareConnection)
            self.failure = Failure(
                message=str(error) if isinstance(error, WorkerUnavailable) else repr(error),
                count=self.failure.count + 1 if self.failure else 1,
                is_unreachable=isinstance(error, Unreachable),
                lacks_connection=isinstance(error, NoSpareConnection),
                refused_until=self._monotonic() + 1 if isinstance(error, Refused) else -math.inf,
            )
            if not is_old_news:
                lease.events.failed(self.failure.message)
        else:
            self.failure = self.waiting_since = None
            self._has_held_up_request = False

    def _seconds_until_idle(self) -> float:
        if self._config.lease_idle is None or self.asked_at is None:
            return math.inf
        return self.asked_at + self._config.lease_idle - self._monotonic()

    def _pause(self) -> float:
        if not self.failure:
            return self._pause_after_success()
        ttl = self._config.lease_ttl
        if self.waiting_since is None and (self.lacks_connection or not self.is_needed):
            return ttl / 6  # There is no hurry, and a caller that begins to wait wakes the thread.
        longest = min(1.0, ttl / 6, self._config.lease_timeout / 5)
        backoff = 0.02 * (1 << min(self.failure.count, 8))
        return min(longest, backoff) * self._lease.random.uniform(0.5, 1)

    def _pause_after_success(self) -> float:
        lease, window, ttl = self._lease, self._lease.window, self._config.lease_ttl
        if lease.borrower or window is None:
            return ttl  # A caller that needs ticks wakes the thread.
        # Just after a failover, a window has few ticks, and gains them only as time passes.
        now = window.clock.at(self._monotonic())
        unused = max(window.unused(lease.used_until), min(300, ttl * 100))
        return min(unused, window.held_until - now) / 1000 / 3
