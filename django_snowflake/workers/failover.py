"""Noticing that a database may have lost writes, and keeping leases clear of what was lost.

A promoted standby or a restored dump lacks the last leases, while their holders go on issuing. So
our tables record the identity of their server. No lease ends later than a TTL after it was granted.
Whoever first finds another identity therefore records a fence, a TTL ahead, and from then on no
grant starts before the fence. Ticket servers compare the same identity, and skip numbers instead.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, NamedTuple

from django.db import DatabaseError

from ..conf import Config
from ..core.errors import WorkerUnavailable
from ..db import citus
from ..db.mysql import MySQLSession
from ..db.postgresql import PostgreSQLSession
from ..db.session import Session
from ..db.tables import Table
from .events import Events
from .table import MAX_NOTE, SERVER_ROW, LeaseRow, LeaseTable

UNKNOWN_TIMELINE = "server unknown"

# pg_control_checkpoint() also has the timeline, but is out of date just after a promotion.
_TIMELINE_SQL = (
    "concat('server ', (SELECT system_identifier FROM pg_control_system()), ' timeline ', CASE "
    "WHEN pg_is_in_recovery() THEN '' ELSE left(pg_walfile_name(pg_current_wal_lsn()), 8) END), "
    "pg_last_wal_replay_lsn() IS NOT NULL"
)
_STARTED_SQL = "(EXTRACT(EPOCH FROM pg_postmaster_start_time()) * 1000000)::bigint"
# Hosted databases may lack those functions or forbid them, so each of these asks for less.
_SERVER_QUERIES = [
    f"{timeline}, {started}"
    for timeline in (_TIMELINE_SQL, f"'{UNKNOWN_TIMELINE}', false")
    for started in (_STARTED_SQL, "''")
]
_UNSUPPORTED = ("0A000", "42501", "42883", "55000")
_first_query_that_works: dict[str, int] = {}  # By alias.


@dataclass(frozen=True, slots=True)
class ServerIdentity:
    """Tells one copy of a table from another. What a database does not show is empty or None."""

    table: str  # On PostgreSQL its OIDs. Otherwise the server's ID and the table's creation time.
    timeline: str = ""  # PostgreSQL's system identifier and timeline, or UNKNOWN_TIMELINE.
    started: int | None = None  # When PostgreSQL started, in Unix microseconds.
    file: int | None = None  # The table's file node, which TRUNCATE changes.
    branch: int | None = None  # Neon's timeline ID.
    was_promoted: bool = field(default=False, compare=False)

    @classmethod
    def from_stored(cls, text: str, numbers: Mapping[str, Any]) -> "ServerIdentity":
        timeline, separator, oids = text.partition(" database ")
        table, timeline = (f"database {oids}", timeline) if separator else (text, "")
        started, file, branch = map(numbers.get, ("started", "file", "branch"))
        return cls(table, timeline, started, file, branch)

    @property
    def text(self) -> str:
        """Return the part that is stored as text, in the form of docs/reference/formats.md."""
        return f"{self.timeline} {self.table}".strip()

    @property
    def numbers(self) -> dict[str, int]:
        """Return the part that is stored as numbers."""
        named = {"started": self.started, "file": self.file, "branch": self.branch}
        return {name: number for name, number in named.items() if number is not None}

    @property
    def has_timeline(self) -> bool:
        return self.timeline not in ("", UNKNOWN_TIMELINE)

    def changes_since(self, recorded: "ServerIdentity") -> set[str]:
        """Name the attributes that differ. If any does, the table may have lost writes.

        Roles with different rights use the same server, so only what both saw is compared.
        """
        compared = {"table", *(self.numbers.keys() & recorded.numbers.keys())}
        if self.has_timeline and recorded.has_timeline:
            compared.add("timeline")
        if compared & {"timeline", "branch"}:  # These show a failover, so a restart means nothing.
            compared.discard("started")
        return {name for name in compared if getattr(self, name) != getattr(recorded, name)}

    def describe(self, recorded: "ServerIdentity") -> tuple[str, str]:
        """Say what a failover is noticed by, and which losses that does not show."""
        old_copies = "a disk snapshot that is put back, a return to an old primary"
        if self.branch is not None:
            return "Neon's timeline ID", "a return to an earlier branch"
        if self.has_timeline and recorded.has_timeline:
            missed = f"{old_copies}, or a standby that lost standby.signal"
            return "the system identifier and the timeline", missed
        if self.started is not None:
            return "the server's start time", "the difference between a restart and a failover"
        if self.timeline:
            return "the table alone", "any failover. Let this role call pg_postmaster_start_time()"
        if self.table.startswith("cluster"):
            return "the cluster's UUID", "a restore into the cluster"
        if self.table.startswith("server"):
            missed = f"{old_copies}, or rows restored into the same table"
            return "the server's ID and the table's creation time", missed
        return "nothing", "an older copy of the file that is put back"


def identify(table: Table[Any]) -> ServerIdentity:
    """Ask the database which copy of one of our tables this is."""
    session = table.session
    if isinstance(session, PostgreSQLSession):
        identity = _identify_postgresql(session, table.name)
    elif isinstance(session, MySQLSession):
        identity = _identify_mysql(session, table.name)
    else:
        identity = _identify_sqlite(session, table.name)
    if identity is None:
        raise WorkerUnavailable(
            f"The table {table.name} in the database {table.alias!r} has gone. If a restore is "
            f"under way, wait for it. Otherwise run `manage.py {table.command} init`."
        )
    return identity


def _identify_sqlite(session: Session, table: str) -> ServerIdentity | None:
    # Nothing tells an SQLite file from an older copy of it.
    return ServerIdentity("file") if session.has_table(table) else None


def _identify_mysql(session: MySQLSession, table: str) -> ServerIdentity | None:
    schema, _, name = table.rpartition(".")
    found = session.read(
        "SELECT @@server_id, create_time FROM information_schema.tables "
        "WHERE table_schema = COALESCE(NULLIF(%s, ''), DATABASE()) AND table_name = %s",
        [schema, name],
    )
    if not found:
        return None
    if session.cluster_uuid:  # Each Galera node has a creation time of its own.
        return ServerIdentity(f"cluster {session.cluster_uuid}")
    server_id, created_at = found[0]
    return ServerIdentity(f"server {session.server_uuid or server_id} table {created_at}")


def _identify_postgresql(session: PostgreSQLSession, table: str) -> ServerIdentity | None:
    oid = citus.STORAGE_OID if session.has_citus else "t::oid"
    for number in range(_first_query_that_works.get(session.alias, 0), len(_SERVER_QUERIES)):
        try:
            found = session.read_text(
                f"SELECT concat_ws('|', {_SERVER_QUERIES[number]}, pg_indexes_size(t) > 0, {oid}, "
                f"pg_relation_filepath({oid}), concat(current_setting('neon.timeline_id', true))) "
                f"FROM to_regclass('{session.quote(table)}') t WHERE t IS NOT NULL"
            )
            break
        except DatabaseError as error:
            if session.error_code(error) not in _UNSUPPORTED or number == len(_SERVER_QUERIES) - 1:
                raise
    _first_query_that_works[session.alias] = number
    if not found:
        return None
    timeline, has_replayed, started, has_key, oid, path, branch = found.split("|")
    if has_key != "t":
        # pg_restore adds the key last. Until then two processes could insert the same row.
        raise WorkerUnavailable(
            f"The table {table} in the database {session.alias!r} has no primary key. If a "
            "restore is under way, wait for it. If one failed, run it again."
        )
    database_oid, file = path.split("/")[-2:]
    return ServerIdentity(
        table=f"database {database_oid} table {oid}",
        timeline=timeline,
        started=int(started) if started else None,
        file=int(file),
        branch=int(branch[:15], 16) if branch else None,
        was_promoted=has_replayed == "t" and not timeline.endswith(" timeline 00000001"),
    )


class Fence(NamedTuple):
    """No grant that this copy of the lease table has lost reaches past the Unix ms `until`."""

    identity: ServerIdentity
    until: int


def horizon(config: Config, now: float) -> int:
    """Return the latest time at which a grant that is made now may end."""
    return config.bits.next_boundary(now + config.lease_ttl * 1000)


def recorded_lease_server(row: LeaseRow) -> ServerIdentity:
    return ServerIdentity.from_stored(row.note, json.loads(row.host or "{}"))


def current_fence(
    table: LeaseTable,
    config: Config,
    events: Events,
    *,
    expects_record: bool = False,
    lost_until: int = 0,
) -> Fence:
    """Read the server's record, and move the fence ahead if writes may have been lost since.

    `expects_record` says that the caller has seen the record before. `lost_until` is the end of a
    grant that the caller knows to have been lost.
    """
    while True:
        identity = identify(table)
        old, now = table.row(SERVER_ROW), int(table.session.now())
        # A fence from a clock that was far ahead would stop every lease until then.
        fence = old.reserved_until if old and old.heartbeat_at <= horizon(config, now) else 0
        if old and old.reserved_until == fence >= lost_until:
            recorded = recorded_lease_server(old)
            if not identity.changes_since(recorded):
                # What only other roles can see stays on record for them.
                numbers = recorded.numbers | identity.numbers
                if numbers != recorded.numbers:
                    table.swap(old, old._replace(host=json.dumps(numbers)))
                return Fence(identity, fence)
        # A standby that was promoted may have missed even the record.
        may_have_lost_writes = old or expects_record or identity.was_promoted
        if may_have_lost_writes:
            fence = max(fence, horizon(config, now), lost_until)
        token = blake2b(identity.text.encode(), digest_size=16).hexdigest()
        host, note = json.dumps(identity.numbers), identity.text[:MAX_NOTE]
        if table.swap(old, LeaseRow(SERVER_ROW, fence, token, host, 0, now, note)):
            if may_have_lost_writes:
                events.fenced(fence)
            return Fence(identity, fence)
