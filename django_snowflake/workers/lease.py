"""The lease protocol: reserve a window of ID time for one worker ID, ahead of its use.

An acknowledged swap of `reserved_until` from old to new grants the time between the two. Swaps
on a row happen one after another, so no two grants overlap, whatever any clock says. A process
that wakes from a long pause can only issue IDs that nobody else may.

Only a release hands time back to be granted again. By then Generator.switch() has sealed the
chain of blocks, so the end of the last block is later than every ID issued.

If the database loses swaps, one more rule keeps grants apart: no grant starts before the fence
(see failover.py). That holds for renewals too, so a window can have a gap that ends there.
"""

import os
import secrets
import socket
from collections import deque
from dataclasses import dataclass
from random import Random, SystemRandom
from typing import cast

from ..conf import Config
from ..core.bits import to_datetime
from ..core.clock import Host, Sample
from ..core.errors import WorkerUnavailable
from ..db.connections import Database
from .borrowing import Borrower
from .events import Events
from .failover import Fence, ServerIdentity, current_fence, horizon, identify
from .table import NOBODY, RESERVED, LeaseRow, LeaseTable, ahead_note, choose_worker

# A process that ends without releasing blocks its worker ID until its lease ends. So in a pool too
# small to share any, a lease starts short, and is then GROWTH times as long as it has been held.
FIRST_LENGTH_MS = 1000
GROWTH = 3
SUSPEND_SECONDS = 1.0
SUSPENDED = "this machine was suspended, or its clock jumped ahead"


@dataclass(frozen=True, slots=True)
class Window:
    """`worker_id` may issue the ticks that lie wholly between `start` and `end` (Unix ms)."""

    worker_id: int
    start: int
    end: int
    gap: range  # Except for this time, which a forgotten lease may cover.
    held_until: int  # Nobody takes the row before then. It is `end` unless IDs are dated ahead.
    clock: Sample  # The database's.
    granted_at: float  # By the monotonic clock.
    suspend_gap: float  # Wall time minus monotonic time exceeds this only after a suspend.
    is_borrowed: bool

    def covers(self, start: int, until: int) -> bool:
        is_in_gap = start < self.gap.stop and start in self.gap
        return self.start <= start and until <= self.end and not is_in_gap

    def is_half_over(self, monotonic: float) -> bool:
        return (2 * monotonic - self.granted_at) * 1000 + self.clock.offset > self.held_until

    def unused(self, position: float) -> float:
        """Return how many ms of the window lie after `position`."""
        position = max(position, self.start)
        return self.end - position - max(0, self.gap.stop - max(position, self.gap.start))


class Lease:
    """Only whoever has the heartbeat's turn changes it. Any thread may read `window`."""

    def __init__(
        self,
        config: Config,
        database: Database,
        events: Events,
        after: int,
        host: Host = Host(),  # noqa: B008 - It is immutable.
        random: Random = SystemRandom(),  # noqa: B008 - It has no state for a child to inherit.
    ) -> None:
        self.config, self.events, self.host, self.random = config, events, host, random
        self.window: Window | None = None
        self.used_until = after  # Roughly how far this process has issued. It only sizes windows.
        self.acquired_at = 0  # A window may start earlier, where the last holder's ended.
        self.abandoned = False
        self.borrower: Borrower | None = None  # It is set while no worker ID is free for a lease.
        self.ticks_wanted = 0  # How many a caller is waiting for.
        self._next_reading = 0.0  # When a borrower looks for a free worker ID again.
        self.database = database
        self._bits = config.bits
        self._row: LeaseRow | None = None  # As the database last acknowledged it.
        # The renewals that it has not answered, and so may have carried out.
        self._unanswered: deque[LeaseRow] = deque(maxlen=16)
        self._growing_since = 0
        self._clock: Sample | None = None
        self._fence = Fence(ServerIdentity(""), 0)
        self._suspend_gap = 0.0

    def successor(self, after: int) -> "Lease":
        """Return a new lease with the same settings, to use once this one is abandoned."""
        return Lease(self.config, self.database, self.events, after, self.host, self.random)

    def renew_or_acquire(self, database: Database) -> None:
        """Renew the lease, or else acquire one, or else borrow ticks. Raise WorkerUnavailable."""
        self._abandon_if_suspended()
        if self.abandoned or (self.borrower and not self.ticks_wanted):
            return
        # The monotonic clock is read first here, and last when looking for a suspend. That way a
        # pause between two readings never looks like one.
        self._suspend_gap = -self.host.monotonic() + self.host.wall() + SUSPEND_SECONDS
        with database.session() as session:
            table = LeaseTable(session, self.config.lease_table)
            if not (self.borrower and self.host.monotonic() < self._next_reading):
                self._read_and_lease(table)
            if self.borrower and self.ticks_wanted:
                self._borrow(table, self.borrower)

    def _read_and_lease(self, table: LeaseTable) -> None:
        if self.window is None or self.borrower:
            table.prefetch()
        is_first = not self._fence.identity.table
        if is_first:
            table.require(self.config.layout)
        self._fence = current_fence(table, self.config, self.events, expects_record=not is_first)
        if not self._renew(table):
            self._acquire(table)

    def abandon(self, reason: str) -> None:
        """Stop for good, and leave the row to expire: a copy of this process may be using it."""
        already, self.abandoned = self.abandoned, True
        if self.window and not self.window.is_borrowed and not already:
            self.events.lost(self.window.worker_id, reason)

    def release(self, used_until: int) -> None:
        """Give back the time after `used_until`. The caller sees to it that none is issued."""
        self._abandon_if_suspended()
        window, row, self.window = self.window, self._row, None
        if window is None or row is None or window.is_borrowed or self.abandoned:
            return
        until = min(window.end, max(window.start, used_until))
        now = int(window.clock.at(self.host.monotonic()))
        note = ahead_note(now) if until > now + 2 * self._bits.tick_ms else ""
        with self.database.session() as session:
            table = LeaseTable(session, self.config.lease_table)
            if table.swap(row, row._replace(reserved_until=until, token=NOBODY, note=note)):
                self.events.released(row.worker_id)

    def _abandon_if_suspended(self) -> None:
        if self.window and self.host.wall() - self.host.monotonic() > self.window.suspend_gap:
            self.abandon(SUSPENDED)

    def _synchronize(self, table: LeaseTable) -> tuple[Sample, int]:
        """Measure the database's clock. Returns it, and the last time that it showed."""
        before, monotonic = self._clock, self.host.monotonic
        for _ in range(1 if before else 2):
            sample = Sample.take(table.session.now, monotonic)
            self._clock = clock = self._clock.updated(sample) if self._clock else sample
        self.events.synchronized(
            offset_ms=clock.at(monotonic()) - self.host.wall() * 1000,
            correction_ms=clock.offset - before.offset if before else 0,
        )
        return clock, int(sample.reading)

    def _renew(self, table: LeaseTable) -> bool:
        window, mine = self.window, self._row
        if window is None or mine is None or window.is_borrowed:
            return False
        clock, now = self._synchronize(table)
        renewed = self._extended(mine, self._fence.until, now, mine.held_until)
        self._unanswered.append(renewed)
        if not table.swap(mine, renewed):
            found, end = table.row(mine.worker_id), renewed.reserved_until
            if found is None or found.reserved_until < mine.reserved_until:
                # The database has forgotten this lease, and so perhaps others. Write it back.
                self._fence = current_fence(
                    table, self.config, self.events, expects_record=True, lost_until=window.end
                )
                renewed = self._extended(mine, self._fence.until, now, mine.held_until)
                ours = found is None or found.token != RESERVED
            else:
                ours = any(found == row for row in self._unanswered if row.reserved_until <= end)
            if not (ours and table.swap(found, renewed)):
                self.window = None
                self.events.lost(mine.worker_id, "its row was taken over or released")
                return False
        start, gap = window.start, window.gap
        if self._fence.until > window.end:
            start, gap = max(start, gap.stop), range(window.end, self._fence.until)
        self._grant(table, renewed, start, gap, clock)
        self.events.renewed(mine.worker_id, renewed.reserved_until)
        return True

    def _acquire(self, table: LeaseTable) -> None:
        clock, now = self._synchronize(table)  # A renewal that failed may have taken a long time.
        fence = self._fence.until
        layout, pool, ttl = self.config.layout, self.config.leased_ids, self.config.lease_ttl * 1000
        if fence > horizon(self.config, now) + FIRST_LENGTH_MS:
            raise WorkerUnavailable(
                f"After a failover, no lease may start before {to_datetime(fence)}, "
                "which is more than LEASE_TTL away. Wait, and give every process the same "
                'SNOWFLAKE["LEASE_TTL"].'
            )
        table.require(layout)
        rows = table.rows()
        self._growing_since = now - int(ttl) if self.config.shared_ids else now
        while (worker_id := choose_worker(pool, rows, now, ttl, self.random)) is not None:
            old = rows.get(worker_id)
            start = max(old.reserved_until if old else now, fence)
            blank = LeaseRow(
                worker_id, start, secrets.token_hex(16), socket.gethostname()[:255], os.getpid()
            )
            row = self._extended(blank, start, now, held_until=0)
            if table.swap(old, row):
                table.require(layout)  # It may have been changed while this process was paused.
                self.acquired_at, self.borrower = now, None
                self._grant(table, row, start, range(0), clock)
                self.events.acquired(worker_id, row.reserved_until)
                return
            rows[worker_id] = row  # Somebody else was quicker.
        borrower = Borrower(self.config, rows, now, fence)
        if not borrower.rows:
            raise self._used_up()
        if not self.borrower:
            self.events.crowded(len(borrower.rows))
        self.borrower, self._next_reading = borrower, self.host.monotonic() + ttl / 3000

    def _borrow(self, table: LeaseTable, borrower: Borrower) -> None:
        clock, monotonic = cast("Sample", self._clock), self.host.monotonic()
        # If this fails, the next try soon reads the table again, to see what has changed.
        usual, self._next_reading = self._next_reading, min(self._next_reading, monotonic + 0.5)
        now = clock.at(monotonic) - clock.error
        borrowed = borrower.borrow(table, self.ticks_wanted, self.used_until, now, self.random)
        if borrowed is None:
            raise self._used_up()
        worker_id, start, end = borrowed
        self._grant(table, LeaseRow(worker_id, end, NOBODY), start, range(0), clock)
        self._next_reading = usual
        self.events.borrowed(worker_id, (end - start) // self._bits.tick_ms)

    def _used_up(self) -> WorkerUnavailable:
        shared = len(self.config.shared_ids)
        sharing = f", and the {shared} that are shared have no tick to spare" if shared else ""
        return WorkerUnavailable(
            f"All {len(self.config.lease_pool)} worker IDs of the pool are in use{sharing}. See "
            'who holds them with `manage.py snowflake_lease`; then widen SNOWFLAKE["LEASE_POOL"], '
            "run fewer processes, or wait for the leases of dead ones to expire."
        )

    def _extended(self, row: LeaseRow, start: int, now: int, held_until: int) -> LeaseRow:
        """Return the row as it will be after a grant, which never reaches past the horizon."""
        length = max(FIRST_LENGTH_MS, GROWTH * (now - self._growing_since))
        length = min(length, int(self.config.lease_ttl * 1000))
        held_until = max(held_until, self._bits.next_boundary(now + length))
        wanted = held_until
        if (position := max(start, self.used_until)) > now + length / 2:  # It is dating IDs ahead.
            wanted = min(self._bits.next_boundary(position + length), horizon(self.config, now))
        end = max(row.reserved_until, start, wanted)
        note = ahead_note(held_until) if held_until < end else ""
        return row._replace(reserved_until=end, heartbeat_at=now, note=note)

    def _grant(
        self, table: LeaseTable, row: LeaseRow, start: int, gap: range, clock: Sample
    ) -> None:
        # Behind a pooler, the database can be replaced between two statements.
        if identify(table) != self._fence.identity:
            self._next_reading = 0
            raise WorkerUnavailable("The lease database was replaced in the middle of a lease.")
        self._row = row
        self._unanswered.clear()
        self.window = Window(
            row.worker_id,
            start,
            row.reserved_until,
            gap,
            row.held_until,
            clock,
            self.host.monotonic(),
            self._suspend_gap,
            is_borrowed=row.token == NOBODY,
        )
        self.ticks_wanted = 0
