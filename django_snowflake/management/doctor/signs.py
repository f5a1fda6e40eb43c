"""What each database's failover guard goes by, and what that cannot see."""

from typing import NamedTuple

from ... import conf
from ...issuing.db.identity import UNKNOWN_SERVER, Identity
from ...issuing.leases import failover
from ...issuing.leases.pool import open_pool
from ...issuing.leases.table import SERVER_ROW
from ...tickets.table import ORIGIN, TicketDatabase, recorded_identity

_SNAPSHOT = "a disk snapshot that is put back"
_OLD_PRIMARY = "a return to an old primary"


class Sign(NamedTuple):
    goes_by: str
    cannot_see: str


def of_leases(config: conf.Config) -> Sign | None:
    with open_pool(config) as pool:
        identity, row = pool.table.identity(), pool.table.row(SERVER_ROW)
    if identity is None:
        return None
    return _sign(identity, failover.recorded_identity(row) if row else identity)


def of_tickets(config: conf.Config, alias: str) -> Sign:
    with TicketDatabase(alias, config.lease_timeout).table() as table:
        identity, rows = table.identity(), table.rows(ORIGIN)
    return _sign(identity, recorded_identity(rows, ORIGIN) if rows else identity)


def _sign(identity: Identity, recorded: Identity) -> Sign:
    if "branch" in identity.marks:
        return Sign("Neon's timeline ID", "a return to an earlier branch")
    if identity.has_timeline and recorded.has_timeline:
        return Sign(
            "the system identifier and the timeline",
            f"{_SNAPSHOT}, {_OLD_PRIMARY}, or a standby that lost standby.signal",
        )
    if "started" in identity.marks:
        return Sign("the server's start time", "the difference between a restart and a failover")
    if identity.text.startswith(UNKNOWN_SERVER):
        return Sign(
            "the table alone", "any failover. Let this role call pg_postmaster_start_time()"
        )
    if identity.text.startswith("cluster"):
        return Sign("the cluster's UUID", "a restore into the cluster")
    if identity.text.startswith("server"):
        return Sign(
            "the server's ID and the table's creation time",
            f"{_SNAPSHOT}, {_OLD_PRIMARY}, or rows restored into the same table",
        )
    return Sign("nothing", "an older copy of the file that is put back")
