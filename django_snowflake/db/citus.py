"""Making one table serve every node of a Citus cluster.

A plain table exists only on the node that created it. So ours is kept on the coordinator, and
added to Citus's metadata, through which the workers reach it.
"""

from django.db import DatabaseError

from ..core.errors import Refused, WorkerUnavailable, one_line
from .session import Session

# The OID that the table `t` had before Citus renamed it and put another in its place.
STORAGE_OID = (
    "COALESCE((SELECT to_regclass(shard_name(logicalrelid, shardid)) FROM pg_dist_shard "
    "WHERE logicalrelid = t ORDER BY shardid LIMIT 1)::oid, t::oid)"
)


def is_worker(session: Session) -> bool:
    return bool(session.read("SELECT groupid FROM pg_dist_local_group")[0][0])


def on_coordinator(session: Session, sql: str) -> str:
    """Run a statement on the coordinator, and return its one value as text."""
    ((success, result),) = session.read(
        "SELECT success, result FROM run_command_on_coordinator(%s)", [sql]
    )
    if not success:
        raise DatabaseError(result)
    return str(result)


def open_table(session: Session, table: str) -> None:
    """See that a worker reaches the coordinator's table, if there is one yet."""
    exists, shared = session.read(
        "SELECT t IS NOT NULL, EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = t) "
        "FROM to_regclass(%s) t",
        [table],
    )[0]
    if shared:
        return
    if exists:
        raise Refused(
            f"The database {session.alias!r} is a Citus worker with a table {table} of its own, "
            "apart from the coordinator's, so its processes would repeat other nodes' numbers. "
            "Stop them, drop that table on this worker only, wait LEASE_TTL, and start them. For "
            "tickets, also run `manage.py snowflake_ticket sync`."
        )
    share(session, table)


def share(session: Session, table: str, create_sql: str = "") -> None:
    try:
        # With the lock, the second of two processes that do this at once finds it done.
        on_coordinator(
            session,
            "DO $share$ BEGIN PERFORM pg_advisory_xact_lock(1936617335, 0); "
            f"{create_sql or 'NULL'}; "
            f"PERFORM citus_add_local_table_to_metadata(t) FROM to_regclass('{table}') t "
            "WHERE t IS NOT NULL AND t NOT IN (SELECT logicalrelid FROM pg_dist_partition); "
            "END $share$",
        )
    except DatabaseError as error:
        raise WorkerUnavailable(
            f"The database {session.alias!r} is a Citus worker, and the table {table} could not be "
            f"shared with it ({one_line(error)}). "
            "On the coordinator, call citus_set_coordinator_host() if "
            "you have not, create the table with the command's `init`, and as its owner run: "
            f"SELECT citus_add_local_table_to_metadata('{table}')"
        ) from error


def check_durable(session: Session) -> None:
    """Check the coordinator's setting, since a worker's does not apply to what it passes on."""
    if on_coordinator(session, "SELECT current_setting('synchronous_commit')") == "off":
        raise Refused(
            f"The database {session.alias!r} is a Citus worker whose coordinator has "
            "synchronous_commit off, so a crash could lose a lease. Turn it on for this role, or "
            'point SNOWFLAKE["LEASE_DATABASE"] at the coordinator.'
        )
