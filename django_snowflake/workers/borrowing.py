"""Borrowing ticks from the shared worker IDs, while no other is free for a lease.

Borrowing raises a row's `reserved_until`, as a lease does, and so grants the time in between to one
process alone. But it takes only the ticks that are needed now, and leaves no token in the row. So
the next process can borrow at once, and there is nothing to renew or to release.
"""

from collections.abc import Mapping
from random import Random

from ..conf import Config
from ..core.errors import OtherLayout
from .failover import horizon
from .table import NOBODY, SHARED, LeaseRow, LeaseTable

MAX_AGE_MS = 1800  # A borrowed tick serves until it is this old, or used up.
MAX_LEAD_MS = 1000  # When the present ticks are taken, it may be this far ahead.
MAX_LENGTH_MS = 500  # A batch borrows this much at a time.
ROWS_TRIED = 3


class Borrower:
    """Works from one reading of the lease table. The heartbeat makes a new one now and then."""

    def __init__(self, config: Config, rows: Mapping[int, LeaseRow], now: int, fence: int) -> None:
        self._config, self._fence = config, fence
        self._bits = config.bits
        # A change of layout clears this note, which stops a borrower that still has the old one.
        self._note = SHARED + self._bits.fingerprint
        # An operator's reservation, or a process with another pool, can hold a shared worker ID.
        self.rows = {
            worker_id: row
            for worker_id in config.shared_ids
            if not (row := rows.get(worker_id)) or row.note == self._note or row.is_available(now)
        }

    def present(self, now: float) -> float:
        """Return the time up to which ticks count as due, which is `now` except after a failover.

        Then it starts at the fence and runs at half speed, until the clock has caught up.
        """
        return max(now, (now + self._fence + self._config.lease_ttl * 1000) / 2)

    def borrow(
        self, table: LeaseTable, ticks: int, after: int, now: float, random: Random
    ) -> tuple[int, int, int] | None:
        """Reserve up to `ticks` ticks. Return their worker ID, start and end, or None."""
        tick_ms, last_end = self._bits.tick_ms, horizon(self._config, now)
        due = self._bits.tick_start(self.present(now))
        start = self._bits.next_boundary(max(self._bits.tick_start(now), self._fence))
        start = max(start, min(after, due + tick_ms))
        ticks = min(ticks, max(1, MAX_LENGTH_MS // tick_ms), (last_end - start) // tick_ms)
        length = ticks * tick_ms
        latest_start = min(due + MAX_LEAD_MS, last_end - length)
        for worker_id in random.sample(list(self.rows), min(ROWS_TRIED, len(self.rows))):
            end = ticks > 0 and table.extend(
                self._shared_row(table, worker_id, start), start, latest_start, length
            )
            if end:
                return worker_id, end - length, end
        return None

    def _shared_row(self, table: LeaseTable, worker_id: int, start: int) -> LeaseRow:
        """Give a row the note of a shared one, unless it has that already."""
        old = self.rows[worker_id]
        if old is not None and old.note == self._note:
            return old
        until = self._bits.next_boundary(old.reserved_until) if old else start
        row = LeaseRow(worker_id, until, NOBODY, note=self._note)
        if table.swap(old, row):
            try:
                table.require(self._config.layout)
            except OtherLayout:  # It has been changed since this process read the table.
                table.swap(row, row._replace(note=""))
                raise
        self.rows[worker_id] = row
        return row
