"""Noticing that the lease database may have lost writes, and keeping clear of what was lost.

A promoted standby or a restored dump lacks the last grants, while their holders go on issuing.
No grant ends later than a TTL after it was made. So whoever first sees such a change records a
fence a TTL ahead, and no grant starts before that.
"""

from dataclasses import dataclass
from hashlib import blake2b

from ..conf import Config
from ..core.errors import WorkerUnavailable
from ..core.layout import bits_of
from .events import Events
from .table import GENERATION, MAX_NOTE, LeaseTable, Row


@dataclass(frozen=True, slots=True)
class Generation:
    """The lease table between one loss of writes and the next."""

    identity: str
    fence: int  # No lost grant reaches past this Unix ms.


def horizon(config: Config, now: float) -> int:
    """The latest end of a grant that is made now."""
    return bits_of(config.layout).next_boundary(now + config.lease_ttl * 1000)


def current_generation(
    table: LeaseTable,
    config: Config,
    events: Events,
    *,
    known: bool = False,
    lost_until: int = 0,
) -> Generation:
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
        token = blake2b(identity.text.encode(), digest_size=16).hexdigest()
        old, now = table.row(GENERATION), int(table.session.now())
        # A fence from a clock that was far ahead would stop every lease until then.
        fence = old.reserved_until if old and old.heartbeat_at <= horizon(config, now) else 0
        if old and old.token == token and old.reserved_until == fence >= lost_until:
            return Generation(identity.text, fence)
        if changed := bool(old or known or identity.promoted):
            fence = max(fence, horizon(config, now), lost_until)
        new = Row(GENERATION, fence, token, heartbeat_at=now, note=identity.text[:MAX_NOTE])
        if table.swap(old, new):
            if changed:
                events.fenced(fence)
            return Generation(identity.text, fence)
