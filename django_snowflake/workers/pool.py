"""What an operator does to the lease table. Nothing here lowers `reserved_until`."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from random import SystemRandom
from typing import NamedTuple, get_args

from django.utils.translation import gettext

from .. import conf
from ..core.bits import to_datetime
from ..core.errors import Refused
from ..db.connections import Database
from .events import Events
from .failover import current_fence
from .table import (
    MAX_NOTE,
    NOBODY,
    RESERVED,
    SHARED,
    LeaseRow,
    LeaseTable,
    State,
    choose_worker,
    row_name,
)

LONGEST_WAIT_MS = 180_000


class Pool:
    def __init__(self, table: LeaseTable, config: conf.Config) -> None:
        self.table = table
        self.config = config
        self._ttl = int(config.lease_ttl * 1000)

    def now(self) -> int:
        return int(self.table.session.now())

    def create_table(self) -> None:
        """Create the table and record its server, so that a loss of even the first lease shows."""
        self.table.create()
        self.fence()

    def fence(self) -> int:
        events = Events()
        fence = current_fence(self.table, self.config, events)
        events.publish()
        return fence.until

    def is_far_ahead(self, row: LeaseRow, now: int) -> bool:
        return row.reserved_until > now + max(3 * self._ttl, LONGEST_WAIT_MS)

    def check_worker_id(self, worker_id: int) -> None:
        highest = self.config.bits.backdating_worker
        if not 0 <= worker_id < highest:
            raise Refused(
                f"This layout has no worker ID {worker_id} to hand out. It has 0 to {highest - 1}."
            )

    def check_reservable(self, worker_ids: Iterable[int], note: str) -> None:
        """Refuse before anything is written, so that a list is not left half done."""
        if len(note) > MAX_NOTE:
            raise Refused(f"The note has {len(note)} characters. Shorten it to {MAX_NOTE}.")
        # Python turns each byte of an argument that is not UTF-8 into a lone surrogate.
        if re.search("[\\0\\ud800-\\udfff]", note):
            raise Refused(
                "The note has bytes that are not UTF-8 text. Set the terminal to UTF-8, or write "
                "the note in ASCII."
            )
        now, rows = self.now(), self.table.rows()
        for worker_id in worker_ids:
            self.check_worker_id(worker_id)
            self._check_row(rows.get(worker_id), note, now)

    def reserve(self, worker_id: int | None, note: str) -> LeaseRow:
        """Mark a worker ID, or any free one, for an outside issuer.

        That issuer must not start before the row's `reserved_until`.
        """
        self.table.require(self.config.layout)
        while True:
            fence, now, chosen = self.fence(), self.now(), worker_id
            if chosen is None:
                rows = self.table.rows()
                chosen = choose_worker(self.config.leased_ids, rows, now, self._ttl, SystemRandom())
            if chosen is None:
                raise Refused("No worker ID of the pool is free. Name one to take from its holder.")
            old = self.table.row(chosen) if worker_id is not None else rows.get(chosen)
            self._check_row(old, note, now)
            row = LeaseRow(
                chosen, max(old.reserved_until if old else now, fence), RESERVED, note=note
            )
            if self.table.swap(old, row):
                return row

    def _check_row(self, row: LeaseRow | None, note: str, now: int) -> None:
        if row and row.token == RESERVED and row.note != note:
            raise Refused(
                f"{row_name(row.worker_id)} is already reserved, with the note {row.note!r}. "
                "Choose another, or release it once its user has stopped."
            )
        if row and self.is_far_ahead(row, now):
            raise Refused(
                f"{row_name(row.worker_id)} is spoken for until well past LEASE_TTL from now, so "
                "a clock may have jumped. Choose another."
            )

    def release(self, row_id: int, used_until: int | None = None) -> LeaseRow | None:
        """End a reservation, or make a holder's next renewal fail. Returns the row as it was."""
        while (old := self.table.row(row_id)) and old.token != NOBODY:
            until = old.reserved_until
            if old.token == RESERVED:
                # The outside issuer's clock may have been ahead, so allow it a TTL, unless the
                # caller knows how far it got.
                until = max(until, used_until or self.now() + self._ttl)
            if self.table.swap(old, old._replace(reserved_until=until, token=NOBODY, note="")):
                return old
        return None


@contextmanager
def open_pool(config: conf.Config | None = None) -> Iterator[Pool]:
    config = config or conf.get()
    with Database(config.lease_database).session() as session:
        yield Pool(LeaseTable(session, config.lease_table), config)


def wait_until(moment: int) -> None:
    """Return once the lease database's clock has reached `moment`."""
    while True:
        with open_pool() as pool:
            left = moment - pool.now()
        if left <= 0:
            return
        time.sleep(left / 1000)


STATES: tuple[State, ...] = get_args(State)


class Holder(NamedTuple):
    worker_id: int
    state: State
    host: str | None
    pid: int | None
    heartbeat_at: datetime | None
    expires_at: datetime | None
    note: str


def holders(rows: Iterable[LeaseRow], now: int) -> list[Holder]:
    """List the rows by state, and then by worker ID. A free one shows its last holder."""
    found = [
        Holder(
            worker_id=row.worker_id,
            state=row.state(now),
            host=row.host or None,
            pid=row.pid or None,
            heartbeat_at=to_datetime(row.heartbeat_at) if row.heartbeat_at else None,
            expires_at=None if row.token == RESERVED else to_datetime(row.held_until),
            note="" if row.note.startswith(SHARED) else row.note,
        )
        for row in rows
    ]
    return sorted(found, key=lambda holder: (STATES.index(holder.state), holder.worker_id))


def count_states(pool: Sequence[int], listed: Iterable[Holder]) -> dict[State, int]:
    """Count the worker IDs in each state. One that has no row is free."""
    counts = Counter(holder.state for holder in listed if holder.worker_id in pool)
    counts["free"] += len(pool) - counts.total()
    return {state: counts[state] for state in STATES}


def crowding(config: conf.Config, rows: Mapping[int, LeaseRow], now: int) -> str | None:
    """Say that the pool is crowded, if a process that starts now would have to borrow."""
    is_full = all(n in rows and not rows[n].is_available(now) for n in config.leased_ids)
    if not (is_full and config.shared_ids):
        return None
    message = gettext(
        "The pool is crowded: all %(leased)s worker IDs for leases are in use. Further processes "
        "share the other %(shared)s, which costs each of them a query about every two seconds."
    )
    return message % {"leased": len(config.leased_ids), "shared": len(config.shared_ids)}
