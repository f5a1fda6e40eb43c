"""Running a long command beside the project's writers, without holding them up."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from random import SystemRandom

from django.db import OperationalError, ProgrammingError, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

from ..issuing.db.postgresql import PostgreSQL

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
            if PostgreSQL().code(error.__cause__ or error) not in _GAVE_WAY:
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
    """The processes whose locks have been in the way for the whole wait."""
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
