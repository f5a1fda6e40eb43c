"""What a command needs in order to rewrite or move rows beside the project's writers.

The checks of tables list what is known to be safe, and report everything else. So a feature that a
later PostgreSQL adds is refused until somebody has tried it.
"""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from random import SystemRandom

from django.db import OperationalError, ProgrammingError, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

from ..core.errors import SnowflakeError
from ..db.postgresql import PostgreSQLSession
from ..orm.paths import can_hide_rows

# Writers queue behind a lock that is waiting. This is also under PostgreSQL's deadlock_timeout, so
# that in a deadlock we give way, and never the writer.
WAIT_MS = 200
PAUSE_SECONDS = 0.4
_GAVE_WAY = ("55P03", "57014", "40P01")

# A project tunes these for its requests. They would abort a long command, or hide rows from it.
_DROPPED_OPTIONS = ("isolation_level", "pool", "prepare_threshold", "server_side_binding")
_SETTINGS = {
    "default_transaction_isolation": "read committed",
    "idle_in_transaction_session_timeout": "0",
    "idle_session_timeout": "0",
    "jit": "off",
    "lock_timeout": "0",
    "row_security": "off",  # A query then fails where a policy would have hidden a row.
    "statement_timeout": "0",
    "transaction_timeout": "0",
}

Report = Callable[[str], None]


@contextmanager
def maintenance_session(alias: str) -> Iterator[CursorWrapper]:
    """Give an alias a new connection that suits a long command. Its locks end with the block."""
    connection = connections[alias]
    connection.close()
    usual = connection.settings_dict
    options = {name: v for name, v in usual["OPTIONS"].items() if name not in _DROPPED_OPTIONS}
    connection.settings_dict = usual | {"OPTIONS": options}
    try:
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) "
                "s(name, value) WHERE current_setting(name, true) IS NOT NULL",
                [list(_SETTINGS), list(_SETTINGS.values())],
            )
            yield cursor
    finally:
        connection.close()
        connection.settings_dict = usual


def run_locked(
    connection: BaseDatabaseWrapper,
    tables: Collection[str],
    mode: str | None,
    work: Callable[[CursorWrapper], object],
    report: Report,
    prepare: Callable[[CursorWrapper], object] = lambda cursor: None,
) -> None:
    """Do `work` in a transaction that has locked the quoted `tables`, trying until it gets them.

    `prepare` runs first, when the tables' definitions can no longer change but writers still go
    on. Without a `mode`, the work takes its own locks, and gives way just the same.
    """
    order, told = list(tables), ""
    while True:
        try:
            with transaction.atomic(connection.alias), connection.cursor() as cursor:
                if mode:
                    _lock(cursor, ", ".join(order), mode, prepare)
                cursor.execute(
                    f"SET LOCAL lock_timeout = {WAIT_MS}; SET LOCAL statement_timeout = 0"
                )
                work(cursor)
            return
        except OperationalError as error:
            if PostgreSQLSession.error_code(error) not in _GAVE_WAY:
                raise
        if (holders := _holders(connection, tables)) and holders != told:
            report(f"Waiting for a transaction to end in {connection.alias}: {holders}.")
            told = holders
        SystemRandom().shuffle(order)  # The same order might cross the writers' every time.
        time.sleep(PAUSE_SECONDS)


def _lock(
    cursor: CursorWrapper, tables: str, mode: str, prepare: Callable[[CursorWrapper], object]
) -> None:
    # The first lock stops no writer, and a longer wait for it makes autovacuum step aside.
    cursor.execute("SET LOCAL lock_timeout = '3s'; SET LOCAL statement_timeout = 0")
    cursor.execute(f"LOCK TABLE {tables} IN SHARE UPDATE EXCLUSIVE MODE")
    prepare(cursor)
    cursor.execute(f"SET LOCAL statement_timeout = {WAIT_MS}")  # For all the tables together.
    cursor.execute(f"LOCK TABLE {tables} IN {mode} MODE")


def _holders(connection: BaseDatabaseWrapper, tables: Collection[str]) -> str:
    """Name the processes whose locks have been in the way for the whole wait."""
    with suppress(ProgrammingError), connection.cursor() as cursor:  # The views may be forbidden.
        cursor.execute(
            "SELECT DISTINCT pid, relation::regclass::text FROM pg_locks JOIN pg_stat_activity "
            "USING (pid) WHERE granted AND datname = current_database() "
            "AND relation = ANY(%s::regclass[]) "
            "AND COALESCE(xact_start < now() - %s * interval '1 ms', true) ORDER BY 1, 2",
            [list(tables), WAIT_MS],
        )
        return ", ".join(f"process {pid} has locked {table}" for pid, table in cursor.fetchall())
    return f"one of {', '.join(sorted(tables))} is locked"


OUR_TRIGGERS = "^(django_snowflake_(new|old)|~snowflake_widen_)$"


def column_names_sql(table: str, numbers: str) -> str:
    """Return SQL for an array of the quoted names of some columns, given by their numbers."""
    return f"""ARRAY(
        SELECT quote_ident(attname) FROM unnest({numbers}) WITH ORDINALITY k(number, n)
        JOIN pg_attribute ON (attrelid, attnum) = ({table}, number) ORDER BY n
    )"""


_OWN_COLUMNS = f"array_to_string({column_names_sql('conrelid', 'conkey')}, ', ')"
_OTHER_COLUMNS = f"array_to_string({column_names_sql('confrelid', 'confkey')}, ', ')"
_ACTION = "(RESTRICT|CASCADE|SET NULL|SET DEFAULT)"
# True for a row `c` of pg_constraint whose definition says nothing beyond its columns or its
# expression, and the options that are listed here.
IS_PLAIN_CONSTRAINT = f"""COALESCE((
    SELECT starts_with(pg_get_constraintdef(c.oid), head)
        AND substr(pg_get_constraintdef(c.oid), length(head) + 1) ~ options
    FROM (VALUES
        ('p', 'PRIMARY KEY (' || {_OWN_COLUMNS} || ')', '^( INCLUDE [(].*[)])?$'),
        ('u', 'UNIQUE (' || {_OWN_COLUMNS} || ')', '^( INCLUDE [(].*[)])?$'),
        ('u', 'UNIQUE NULLS NOT DISTINCT (' || {_OWN_COLUMNS} || ')', '^( INCLUDE [(].*[)])?$'),
        ('n', 'NOT NULL ' || {_OWN_COLUMNS}, '^$'),
        ('c', 'CHECK (' || pg_get_expr(conbin, conrelid) || ')', '^( NO INHERIT)?( NOT VALID)?$'),
        ('f', 'FOREIGN KEY (' || {_OWN_COLUMNS} || ') REFERENCES ' || confrelid::regclass
                || '(' || {_OTHER_COLUMNS} || ')',
            '^( MATCH FULL)?( ON UPDATE {_ACTION})?( ON DELETE {_ACTION})?'
            '( DEFERRABLE( INITIALLY DEFERRED)?)?( NOT VALID)?$')
    ) known(kind, head, options)
    WHERE kind = contype::text ORDER BY 1 DESC LIMIT 1
), false)"""

_UNUSUAL_TABLES = """
    SELECT oid::regclass::text, reason FROM pg_class t, LATERAL (VALUES
        (relkind = 'r' AND NOT EXISTS (
            SELECT FROM pg_inherits WHERE t.oid IN (inhrelid, inhparent)
        ), 'is partitioned, inherited or no plain table'),
        (relkind <> 'r' OR relam = (SELECT oid FROM pg_am WHERE amname = 'heap'),
            'has an access method other than heap'),
        (reloftype = 0, 'is a typed table'),
        (NOT EXISTS (
            SELECT FROM pg_depend
            WHERE (classid, objid, deptype) = ('pg_class'::regclass, t.oid, 'e')
        ), 'belongs to an extension'),
        ({is_local}, 'is a Citus table')
    ) tests(is_safe, reason)
    WHERE oid = ANY(%s::regclass[]) AND NOT is_safe ORDER BY 1, 2
"""

_TRIGGERS = f"""
    SELECT format('trigger %%I of %%s', tgname, tgrelid::regclass), tgenabled::text FROM pg_trigger
    WHERE tgrelid = ANY(%(tables)s::regclass[]) AND NOT tgisinternal AND tgenabled <> 'D'
    AND tgname !~ '{OUR_TRIGGERS}'
    UNION ALL
    SELECT format('rule %%I of %%s', rulename, ev_class::regclass), ev_enabled::text FROM pg_rewrite
    WHERE ev_class = ANY(%(tables)s::regclass[]) AND ev_enabled <> 'D'
"""


def unusual_tables(cursor: CursorWrapper, tables: Collection[str]) -> list[str]:
    """Say what sets each of these quoted tables apart from an ordinary one."""
    cursor.execute("SELECT to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL")
    has_citus = cursor.fetchone()[0]
    is_local = "oid NOT IN (SELECT logicalrelid FROM pg_dist_partition)" if has_citus else "true"
    cursor.execute(_UNUSUAL_TABLES.format(is_local=is_local), [list(tables)])
    return [f"{table} {reason}" for table, reason in cursor.fetchall()]


def require_every_row(connection: BaseDatabaseWrapper, table: str) -> None:
    if can_hide_rows(connection, table):
        raise SnowflakeError(
            f"In {connection.alias!r}, row-level security can hide rows of {table} from this "
            "role. Use a role with BYPASSRLS, or the table's owner and NO FORCE ROW LEVEL SECURITY."
        )


def silence_triggers(cursor: CursorWrapper, tables: Collection[str]) -> None:
    """Keep the project's triggers and rules from firing until the transaction ends.

    If there are any, PostgreSQL then does not check foreign keys either.
    """
    cursor.execute(_TRIGGERS, {"tables": list(tables)})
    found = dict(cursor.fetchall())
    if not found:
        return
    where = f"In {cursor.db.alias!r}, the"
    if unstoppable := [name for name, enabled in found.items() if enabled != "O"]:
        raise SnowflakeError(
            f"{where} {unstoppable[0]} is set to ALWAYS or REPLICA, so it would fire for each row "
            "that this command writes. Set it to a plain ENABLE for that time."
        )
    remedy = (
        "As a superuser, run: GRANT SET ON PARAMETER session_replication_role TO the role."
        if cursor.db.get_database_version() >= (15,)
        else "Before PostgreSQL 15 only a superuser may, so run the command as one."
    )
    try:
        cursor.execute("SET LOCAL session_replication_role = replica")
    except ProgrammingError:
        raise SnowflakeError(
            f"{where} {min(found)} would fire for each row that this command writes, and this role "
            f"may not prevent that. {remedy}"
        ) from None
