"""Widening, at the end of `migrate`, the columns of small tables that SNOWFLAKE["WIDEN"] names."""

import time
from collections.abc import Callable

from django.core.management.base import CommandError, OutputWrapper
from django.db import DatabaseError, OperationalError, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from ..checks.columns import column_name, too_narrow
from ..core.errors import one_line
from ..orm.fields import AnyField
from ..orm.widths import migrate_can_widen
from ..postgres.maintenance import PAUSE_SECONDS, Report, run_locked
from .fields import as_class, narrow_and_wide

MYSQL_LOCK_TIMEOUT = 1205


def widen_small_tables(
    *, using: str, verbosity: int, stdout: OutputWrapper | None = None, **kwargs: object
) -> None:
    def report(text: str) -> None:
        if stdout and verbosity:
            stdout.write(f"  {text}")
            stdout.flush()

    for field in list(too_narrow(connections[using])):
        if migrate_can_widen(field, using):
            report(f'Widening {column_name(field)} to 64 bits, for SNOWFLAKE["WIDEN"].')
            _widen(field, connections[using], report)


def _widen(field: AnyField, connection: BaseDatabaseWrapper, report: Report) -> None:
    """Alter the column. Readers queue behind a lock that is waiting, so each wait is short."""
    narrow, wide = (as_class(field, kind) for kind in narrow_and_wide(field))
    table = connection.ops.quote_name(field.model._meta.db_table)

    def alter(cursor: object) -> None:
        with connection.schema_editor() as editor:
            editor.alter_field(field.model, narrow, wide)

    try:
        if connection.vendor == "mysql":
            _run_locked_on_mysql(connection, table, alter, report)
        elif connection.vendor == "postgresql":
            run_locked(connection, [table], "ACCESS EXCLUSIVE", alter, report)
        else:
            alter(None)
    except DatabaseError as error:
        raise CommandError(
            f"{field} could not be widened ({one_line(error)}). Fix that, and run migrate again."
        ) from error


def _run_locked_on_mysql(
    connection: BaseDatabaseWrapper, table: str, work: Callable[[object], None], report: Report
) -> None:
    has_waited = False
    with connection.cursor() as cursor:
        # A second is the shortest wait that MySQL has.
        cursor.execute("SET @snowflake_wait = @@lock_wait_timeout, SESSION lock_wait_timeout = 1")
        try:
            while True:
                try:
                    return work(cursor)
                except OperationalError as error:
                    if error.args[0] != MYSQL_LOCK_TIMEOUT:
                        raise
                if not has_waited:
                    report(f"Waiting for a transaction to end that has used {table}.")
                has_waited = True
                time.sleep(PAUSE_SECONDS)
        finally:
            cursor.execute("SET SESSION lock_wait_timeout = @snowflake_wait")
