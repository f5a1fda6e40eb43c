"""The lease table: a header row, and one row for each worker ID that has ever been used.

Below the header there is also a row for each shard that has had an SQL function, and one
that says which server last held the table.
"""

from collections.abc import Sequence
from random import Random
from typing import Literal, NamedTuple

from ..core.errors import OtherLayout, require_format
from ..core.layout import Layout, bits_of
from ..db.tables import Table

FORMAT = 1
HEADER = -1  # The header's worker_id. Its token is the format, and its note the layout.
SERVER_ROW = -(2**63) + 1  # The worker_id of the row that failover.py keeps.
NOBODY = ""
RESERVED = "reserved"
FUNCTION = "SQL function "  # Begins the note of a reservation that a migration has made.
CHANGING = "changing from "  # Begins the header's note while the layout is being changed.
AHEAD = "dated ahead; held until "  # Begins the note of a lease whose window is in the future.
SHARED = "shared by the layout "  # Begins the note of a row from which ticks are borrowed.
MAX_NOTE = 255

State = Literal["active", "reserved", "shared", "draining", "expired", "free"]


class LeaseRow(NamedTuple):
    """IDs of this worker that are dated before `reserved_until` (Unix ms) are spoken for."""

    worker_id: int
    reserved_until: int
    token: str
    # For display only.
    host: str = ""
    pid: int = 0
    heartbeat_at: int = 0
    note: str = ""

    @property
    def held_until(self) -> int:
        """Return when the row may be taken, which is earlier than a window that is dated ahead."""
        if self.token != RESERVED and self.note.startswith(AHEAD):
            return int(self.note.removeprefix(AHEAD))
        return self.reserved_until

    def state(self, now: float) -> State:
        if self.token == RESERVED:
            return "reserved"
        if self.note.startswith(SHARED):
            return "shared"
        if self.held_until > now:
            return "draining" if self.token == NOBODY else "active"
        return "free" if self.token == NOBODY else "expired"

    def is_available(self, now: float) -> bool:
        return self.token != RESERVED and self.held_until <= now

    @property
    def belongs_to_sql_function(self) -> bool:
        return self.token == RESERVED and self.note.startswith(FUNCTION)


def ahead_note(until: int) -> str:
    return f"{AHEAD}{until}"


def shard_row(shard: int) -> int:
    return HEADER - 1 - shard


def row_name(row_id: int) -> str:
    return f"Worker ID {row_id}" if row_id > HEADER else f"Shard {shard_row(row_id)}"


class LeaseTable(Table[LeaseRow]):
    columns = {
        "worker_id": "BIGINT NOT NULL PRIMARY KEY",
        "reserved_until": "BIGINT NOT NULL",
        "token": "VARCHAR(32) NOT NULL",
        "host": "VARCHAR(255) NOT NULL",
        "pid": "BIGINT NOT NULL",
        "heartbeat_at": "BIGINT NOT NULL",
        "note": f"VARCHAR({MAX_NOTE}) NOT NULL",
    }
    compared = ("reserved_until", "token")
    row_type = LeaseRow
    command = "snowflake_lease"
    _prefetched: dict[int, LeaseRow] | None = None

    def prefetch(self) -> None:
        """Read every row in one statement. Reads are answered from that until the next write."""
        self._prefetched = self.select()

    def select(self, *keys: str | int) -> dict[int, LeaseRow]:
        if self._prefetched is None:
            return super().select(*keys)
        return {key: row for key, row in self._prefetched.items() if not keys or key in keys}

    def swap(self, old: LeaseRow | None, new: LeaseRow) -> bool:
        self._prefetched = None
        return super().swap(old, new)

    def rows(self, *, shards: bool = False) -> dict[int, LeaseRow]:
        """Return the rows of the worker IDs and, if asked, those of the shards' SQL functions."""
        first = SERVER_ROW + 1 if shards else 0
        return {key: row for key, row in self.select().items() if key >= first and key != HEADER}

    def extend(self, row: LeaseRow, start: int, latest_start: int, length: int) -> int | None:
        """Reserve the next `length` ms of a shared row, from `start` on. Return where they end.

        It is one statement, so two borrowers never get the same time, and neither has to retry.
        """
        return self.session.update_number(
            self._quoted,
            "reserved_until",
            f"CASE WHEN reserved_until > {start} THEN reserved_until ELSE {start} END + {length}",
            f"worker_id = {row.worker_id} AND token = '{NOBODY}' AND note = '{row.note}' "
            f"AND reserved_until <= {latest_start}",
        )

    def header(self) -> LeaseRow | None:
        header = self.row(HEADER)
        if header:
            require_format(f"The lease table {self.name}", header.token, FORMAT)
        return header

    def require(self, layout: Layout) -> None:
        """Make sure that the table exists and serves this layout, which the first user sets."""
        while not self.check_layout(layout):
            self.create()
            self.swap(None, LeaseRow(HEADER, 0, str(FORMAT), note=bits_of(layout).fingerprint))

    def check_layout(self, layout: Layout) -> bool:
        """Raise if the table serves another layout. Return False if it has none on record."""
        header, fingerprint = self.header(), bits_of(layout).fingerprint
        if header and header.note != fingerprint:
            raise OtherLayout(
                f"The lease table {self.name} serves the layout {header.note!r}, but the "
                f"settings give {fingerprint!r}, whose IDs could repeat earlier ones. "
                "Restore LAYOUT and EPOCH, or stop every process and run `manage.py snowflake "
                "change-layout`."
            )
        return header is not None


def choose_worker(
    pool: Sequence[int], rows: dict[int, LeaseRow], now: float, ttl_ms: float, random: Random
) -> int | None:
    """Pick a worker ID that is not in use, preferably one that has rested for a further TTL.

    The pick is random so that processes which start together seldom race for one row.
    """
    recent = []
    for worker_id in random.sample(pool, min(len(pool), len(rows) + 1)):
        row = rows.get(worker_id)
        if row is None:
            return worker_id
        if row.is_available(now):
            if row.reserved_until + ttl_ms <= now:
                return worker_id
            if row.reserved_until < now + ttl_ms:
                recent.append(row)
    return min(recent, key=lambda row: row.reserved_until).worker_id if recent else None
