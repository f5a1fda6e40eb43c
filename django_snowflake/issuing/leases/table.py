"""The lease table: a header row, and one row for each worker ID that has ever been used.

Below the header there is also a row for each shard that has had an SQL function, and one
that says which server last held the table.

It is not a model, for the reasons that django_migrations is not: flush and loaddata must leave
it alone, and a data migration may need an ID before any migration of ours could have run.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from random import Random
from typing import Literal

from ...core.errors import OtherLayout, Refused
from ...core.layout import Layout, bits_of
from ...core.text import MAX_ID
from ..db.identity import Identity
from ..db.session import Session

FORMAT = 1
HEADER = -1  # The header's worker_id. Its token is the format, and its note the layout.
SERVER_ROW = -(2**63) + 1  # The worker_id of the row that failover.py keeps.
NOBODY = ""
RESERVED = "reserved"
FUNCTION = "SQL function "  # Begins the note of a reservation that a migration has made.
CHANGING = "changing from "  # Begins the header's note while the layout is being changed.
AHEAD = "dated ahead; held until "  # Begins the note of a lease whose window is in the future.
MAX_NOTE = 255

COLUMNS = f"""
    worker_id BIGINT NOT NULL PRIMARY KEY,
    reserved_until BIGINT NOT NULL,
    token VARCHAR(32) NOT NULL,
    host VARCHAR(255) NOT NULL,
    pid BIGINT NOT NULL,
    heartbeat_at BIGINT NOT NULL,
    note VARCHAR({MAX_NOTE}) NOT NULL
"""

State = Literal["active", "reserved", "draining", "expired", "free"]


@dataclass(frozen=True, slots=True)
class Row:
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
        """When the row may be taken, which can be before a window that is dated ahead."""
        if self.token != RESERVED and self.note.startswith(AHEAD):
            return int(self.note.removeprefix(AHEAD))
        return self.reserved_until

    def state(self, now: float) -> State:
        if self.token == RESERVED:
            return "reserved"
        if self.held_until > now:
            return "draining" if self.token == NOBODY else "active"
        return "free" if self.token == NOBODY else "expired"

    def is_available(self, now: float) -> bool:
        return self.state(now) in ("free", "expired")

    @property
    def belongs_to_sql_function(self) -> bool:
        return self.token == RESERVED and self.note.startswith(FUNCTION)


def held_note(until: int) -> str:
    return f"{AHEAD}{until}"


def shard_row(shard: int) -> int:
    return HEADER - 1 - shard


def row_name(row_id: int) -> str:
    return f"Worker ID {row_id}" if row_id > HEADER else f"Shard {shard_row(row_id)}"


_NAMES = [column.name for column in fields(Row)]


class LeaseTable:
    def __init__(self, session: Session, name: str) -> None:
        self.session = session
        self._name = name
        self._quoted = session.dialect.quote(name)
        self._select = f"SELECT {', '.join(_NAMES)} FROM {self._quoted}"
        self._read_ahead: dict[int, Row] | None = None
        session.open_table(name)

    def read_ahead(self) -> None:
        """Read every row in one statement. Reads are answered from that until the next write."""
        self._read_ahead = self._between(SERVER_ROW, MAX_ID)

    def create(self) -> None:
        self.session.create(self._name, COLUMNS)

    def identity(self) -> Identity | None:
        return self.session.identity(self._name)

    def header(self) -> Row | None:
        header = self.row(HEADER)
        if header and header.token != str(FORMAT):
            raise Refused(
                f"The lease table {self._name} has format {header.token!r}, and this release "
                f"knows format {FORMAT}. Upgrade django-snowflake-id."
            )
        return header

    def require(self, layout: Layout) -> None:
        """Make sure that the table exists and serves this layout, which the first user sets."""
        fingerprint = bits_of(layout).fingerprint
        while (header := self.header()) is None:
            self.create()
            self.swap(None, Row(HEADER, 0, str(FORMAT), note=fingerprint))
        if header.note != fingerprint:
            raise OtherLayout(
                f"The lease table {self._name} serves the layout {header.note!r}, but the "
                f"settings give {fingerprint!r}, whose IDs could repeat earlier ones. "
                "Restore LAYOUT and EPOCH, or stop every process and run `manage.py snowflake "
                "change-layout`."
            )

    def row(self, row_id: int) -> Row | None:
        return self._between(row_id, row_id).get(row_id)

    def rows(self, *, shards: bool = False) -> dict[int, Row]:
        found = self._between(SERVER_ROW + 1 if shards else 0, MAX_ID)
        found.pop(HEADER, None)
        return found

    def _between(self, first: int, last: int) -> dict[int, Row]:
        if self._read_ahead is not None:
            return {id_: row for id_, row in self._read_ahead.items() if first <= id_ <= last}
        condition = f"worker_id BETWEEN {first:d} AND {last:d}"
        found = self.session.read_if_exists(f"{self._select} WHERE {condition}")
        return {values[0]: Row(*values) for values in found or ()}

    def swap(self, old: Row | None, new: Row) -> bool:
        """The only write: replace `old` if nobody else has, or insert a row that is missing."""
        self._read_ahead = None
        if old is None:
            marks = ", ".join(["%s"] * len(_NAMES))
            return self.session.write(
                f"INSERT INTO {self._quoted} ({', '.join(_NAMES)}) VALUES ({marks})", astuple(new)
            )
        assignments = ", ".join(f"{name} = %s" for name in _NAMES[1:])
        return self.session.write(
            f"UPDATE {self._quoted} SET {assignments} "
            "WHERE worker_id = %s AND reserved_until = %s AND token = %s",
            (*astuple(new)[1:], old.worker_id, old.reserved_until, old.token),
        )


def choose_worker(
    pool: Sequence[int], rows: dict[int, Row], now: float, ttl_ms: float, random: Random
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
