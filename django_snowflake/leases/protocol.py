"""The lease protocol: reserve a window of ID time for one worker ID, ahead of its use.

An acknowledged swap of `reserved_until` from old to new grants the time between the two. Swaps
on a row happen one after another, so no two grants overlap, whatever any clock says. A process
that wakes from a long pause can only issue IDs that nobody else may.

Only a release hands time back to be granted again. By then Generator.switch() has sealed the
chain of blocks, so the end of the last block is later than every ID issued.
"""

import math
import os
import secrets
import socket
from dataclasses import dataclass, replace
from random import Random

from ..conf import Config
from ..core.clock import Clock, Host, Sample
from ..core.errors import WorkerUnavailable
from ..db.connections import Database
from .events import Events
from .table import NOBODY, LeaseTable, Row, choose_worker

SUSPEND_SECONDS = 1.0
SUSPENDED = "this machine was suspended, or its clock jumped ahead"


@dataclass(frozen=True, slots=True)
class Window:
    """`worker_id` may issue the ticks that lie wholly between `start` and `end` (Unix ms)."""

    worker_id: int
    start: int
    end: int
    clock: Clock
    granted_at: float  # By the monotonic clock.
    suspend_gap: float  # Wall time minus monotonic time exceeds this only after a suspend.


class Lease:
    """One thread at a time may call beat() and release(). Any thread may read `window`."""

    def __init__(
        self,
        config: Config,
        database: Database,
        events: Events,
        after: int,
        host: Host,
        random: Random,
    ) -> None:
        self.config = config
        self.window: Window | None = None
        self.clock = Clock(host.monotonic(), after)  # Carry on after this process's last tick.
        self.abandoned = False
        self.stepped_back = False
        self._database = database
        self._events = events
        self._host = host
        self._random = random
        self._ttl = config.lease_ttl * 1000
        self._row: Row | None = None  # As the database last acknowledged it.
        self._sample: Sample | None = None

    def beat(self) -> None:
        """Renew the lease or, failing that, acquire one. Raises WorkerUnavailable."""
        self._abandon_if_suspended()
        if self.abandoned:
            return
        # The monotonic clock is read first here, and last when looking for a suspend. That way a
        # pause between two readings never looks like one.
        suspend_gap = -self._host.monotonic() + self._host.wall() + SUSPEND_SECONDS
        with self._database.session() as session:
            table = LeaseTable(session, self.config.lease_table)
            now = self._synchronize(table)
            if self.clock.ahead > self._ttl:
                self.stepped_back = True
                self.abandon("the database's clock went back by more than LEASE_TTL")
            elif not self._renew(table, now, suspend_gap):
                self._acquire(table, now, suspend_gap)

    def abandon(self, reason: str) -> None:
        """Stop for good, and leave the row to expire: a copy of this process may be using it."""
        already, self.abandoned = self.abandoned, True
        if self.window and not already:
            self._events.lost(self.window.worker_id, reason)

    def release(self, used_until: int) -> None:
        """Give back the time after `used_until`. The caller sees to it that none is issued."""
        self._abandon_if_suspended()
        window, row, self.window = self.window, self._row, None
        if window is None or row is None or self.abandoned:
            return
        until = min(window.end, max(window.start, used_until))
        with self._database.session() as session:
            table = LeaseTable(session, self.config.lease_table)
            if table.swap(row, replace(row, reserved_until=until, token=NOBODY)):
                self._events.released(row.worker_id)

    def _abandon_if_suspended(self) -> None:
        if self.window and self._host.wall() - self._host.monotonic() > self.window.suspend_gap:
            self.abandon(SUSPENDED)

    def _synchronize(self, table: LeaseTable) -> int:
        """Steer the clock towards the database's, and return the database's time."""
        monotonic, first = self._host.monotonic, self._sample is None
        for _ in range(3 if first else 1):
            sample = Sample.take(table.session.now, monotonic)
            self._sample = best = self._sample.updated(sample) if self._sample else sample
        moment = monotonic()
        truth = best.at(moment)
        # A correction that is still being slewed off has been reported, so it is left out.
        expected = self.clock.time - self.clock.ahead + (moment - self.clock.since) * 1000
        self.clock = self.clock.corrected(moment, truth)
        self._events.synchronized(
            offset_ms=truth - self._host.wall() * 1000,
            correction_ms=0 if first else truth - expected,
        )
        return int(truth)

    def _renew(self, table: LeaseTable, now: int, suspend_gap: float) -> bool:
        if self.window is None or self._row is None:
            return False
        end = self._next_end(self._row.reserved_until)
        row = replace(self._row, reserved_until=end, heartbeat_at=now)
        if not table.swap(self._row, row):
            self.window = None
            self._events.lost(row.worker_id, "its row was taken over or released")
            return False
        self._grant(row, self.window.start, suspend_gap)
        self._events.renewed(row.worker_id, end)
        return True

    def _acquire(self, table: LeaseTable, now: int, suspend_gap: float) -> None:
        layout, pool = self.config.layout, self.config.lease_pool
        table.require(layout)
        rows = table.rows()
        while (worker_id := choose_worker(pool, rows, now, self._ttl, self._random)) is not None:
            old = rows.get(worker_id)
            start = old.reserved_until if old else now
            row = Row(
                worker_id,
                self._next_end(start),
                secrets.token_hex(16),
                socket.gethostname()[:255],
                os.getpid(),
                now,
            )
            if table.swap(old, row):
                table.require(layout)  # It may have been changed while this process was paused.
                self._grant(row, start, suspend_gap)
                self._events.acquired(worker_id, row.reserved_until)
                return
            rows[worker_id] = row  # Somebody else was quicker.
        raise WorkerUnavailable(
            f"All {len(pool)} worker IDs of the pool are in use. See who holds them with "
            '`manage.py snowflake_lease`; then widen SNOWFLAKE["LEASE_POOL"], run fewer '
            "processes, or wait for the leases of dead ones to expire."
        )

    def _next_end(self, old: int) -> int:
        layout = self.config.layout
        end = math.ceil(self.clock.at(self._host.monotonic()) + self._ttl)
        return max(old, end + (layout.epoch - end) % layout.tick_ms)

    def _grant(self, row: Row, start: int, suspend_gap: float) -> None:
        self._row = row
        self.window = Window(
            row.worker_id,
            start,
            row.reserved_until,
            self.clock,
            self._host.monotonic(),
            suspend_gap,
        )
