"""Noticing that the lease database may have lost writes, and keeping clear of what was lost.

A promoted standby or a restored dump lacks the last grants, while their holders go on issuing.
No grant ends later than a TTL after it was made. So whoever first sees such a change records a
fence a TTL ahead, and no grant starts before that.
"""

import json
from dataclasses import dataclass, replace
from hashlib import blake2b

from ...conf import Config
from ...core.errors import WorkerUnavailable
from ...core.layout import bits_of
from ..db.identity import Identity
from .events import Events
from .table import MAX_NOTE, SERVER_ROW, LeaseTable, Row


@dataclass(frozen=True, slots=True)
class Fence:
    """No grant that this copy of the lease table has lost reaches past the Unix ms `until`."""

    identity: Identity
    until: int


def horizon(config: Config, now: float) -> int:
    """The latest end of a grant that is made now."""
    return bits_of(config.layout).next_boundary(now + config.lease_ttl * 1000)


def current_fence(
    table: LeaseTable,
    config: Config,
    events: Events,
    *,
    known: bool = False,
    lost_until: int = 0,
) -> Fence:
    """Read the record, and raise its fence if writes may have been lost since it was written.

    `known` says that the caller has seen a record before. `lost_until` is the end of a grant that
    the caller knows to have been lost.
    """
    while True:
        if (identity := table.identity()) is None:
            raise WorkerUnavailable(
                f"The lease table {config.lease_table} has gone. If a restore is under way, wait "
                "for it. Otherwise run `manage.py snowflake_lease init`."
            )
        old, now = table.row(SERVER_ROW), int(table.session.now())
        # A fence from a clock that was far ahead would stop every lease until then.
        fence = old.reserved_until if old and old.heartbeat_at <= horizon(config, now) else 0
        if old and old.reserved_until == fence >= lost_until:
            before = recorded_identity(old)
            if not identity.changes_since(before):
                # The text stays as it is, since release 1.1 would take a new one for a failover.
                if not identity.marks.items() <= before.marks.items():
                    table.swap(
                        old, replace(old, host=json.dumps({**before.marks, **identity.marks}))
                    )
                return Fence(identity, fence)
        # A standby may have missed even the record. Release 1.0 leases without writing one.
        if changed := bool(old or known or (identity.promoted and not table.rows())):
            fence = max(fence, horizon(config, now), lost_until)
        token = blake2b(identity.text.encode(), digest_size=16).hexdigest()
        marks = json.dumps(identity.marks)
        if table.swap(old, Row(SERVER_ROW, fence, token, marks, 0, now, identity.text[:MAX_NOTE])):
            if changed:
                events.fenced(fence)
            return Fence(identity, fence)


def recorded_identity(row: Row) -> Identity:
    """The marks are in a column that release 1.1 leaves empty and does not read."""
    return Identity(row.note, json.loads(row.host or "{}"))
