"""The lease table as an operator reads it: who holds which worker ID."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple, get_args

from ...core.bits import to_datetime
from .table import RESERVED, Row, State

STATES: tuple[State, ...] = get_args(State)


class Holder(NamedTuple):
    worker_id: int
    state: State
    host: str | None
    pid: int | None
    heartbeat_at: datetime | None
    expires_at: datetime | None
    note: str


def holders(rows: Iterable[Row], now: int) -> list[Holder]:
    """By state, and then by worker ID. One that is free shows its last holder."""
    found = [
        Holder(
            worker_id=row.worker_id,
            state=row.state(now),
            host=row.host or None,
            pid=row.pid or None,
            heartbeat_at=to_datetime(row.heartbeat_at) if row.heartbeat_at else None,
            expires_at=None if row.token == RESERVED else to_datetime(row.held_until),
            note=row.note,
        )
        for row in rows
    ]
    return sorted(found, key=lambda holder: (STATES.index(holder.state), holder.worker_id))


def count_states(pool: Sequence[int], listed: Iterable[Holder]) -> dict[State, int]:
    """A worker ID that has never been used has no row, and is free."""
    counts = Counter(holder.state for holder in listed if holder.worker_id in pool)
    counts["free"] += len(pool) - counts.total()
    return {state: counts[state] for state in STATES}
