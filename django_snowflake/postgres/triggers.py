"""Rewriting rows without the project's triggers taking that for a change."""

from collections.abc import Collection

from django.db import ProgrammingError
from django.db.backends.utils import CursorWrapper

from ..core.errors import SnowflakeError

# The triggers and rules of some tables and their partitions, except PostgreSQL's own and ours.
_TRIGGERS = """
    WITH tables AS (
        SELECT COALESCE(part.relid, whole) AS oid
        FROM unnest(%s::regclass[]) whole LEFT JOIN pg_partition_tree(whole) part ON true
    )
    SELECT format('trigger %%I of %%s', tgname, tgrelid::regclass), tgenabled::text FROM pg_trigger
    WHERE tgrelid IN (SELECT oid FROM tables) AND NOT tgisinternal AND tgenabled <> 'D'
    AND tgname !~ '^(django_snowflake_(new|old)|~snowflake_widen_)$'
    UNION ALL
    SELECT format('rule %%I of %%s', rulename, ev_class::regclass), ev_enabled::text FROM pg_rewrite
    WHERE ev_class IN (SELECT oid FROM tables) AND ev_enabled <> 'D'
"""


def silence_triggers(cursor: CursorWrapper, tables: Collection[str]) -> None:
    """Until the transaction ends. If there are any, foreign keys are not checked either."""
    cursor.execute(_TRIGGERS, [list(tables)])
    if not (found := dict(cursor.fetchall())):
        return
    where = f"In {cursor.db.alias!r}, the"
    if unstoppable := [name for name, enabled in found.items() if enabled != "O"]:
        raise SnowflakeError(
            f"{where} {unstoppable[0]} is set to ALWAYS or REPLICA, so it would fire for each row "
            "that this command writes. Set it to a plain ENABLE for that time."
        )
    try:
        cursor.execute("SET LOCAL session_replication_role = replica")
    except ProgrammingError:
        raise SnowflakeError(
            f"{where} {min(found)} would fire for each row that this command writes, and this role "
            "may not prevent that. As a superuser, run: GRANT SET ON PARAMETER "
            "session_replication_role TO the role."
        ) from None
