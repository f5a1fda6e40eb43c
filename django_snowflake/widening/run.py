"""Planning, running and cancelling a widening, each on a connection of its own."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from django.db import DatabaseError, OperationalError, connections
from django.db.backends.utils import CursorWrapper

from ..core.errors import SnowflakeError
from ..postgres.sessions import Report, maintenance_session
from . import steps
from .history import record_migrations
from .plan import Plan
from .selection import Selection


@contextmanager
def _session(alias: str, *, exclusive: bool) -> Iterator[CursorWrapper]:
    if alias not in connections:
        raise SnowflakeError(f"There is no database {alias!r}. Give a key of DATABASES.")
    connection = connections[alias]
    if connection.vendor != "postgresql":
        instead = (
            "Its columns hold 64 bits already, so run migrate."
            if connection.vendor == "sqlite"
            else "Run migrate while nothing writes, or use gh-ost or pt-online-schema-change."
        )
        raise SnowflakeError(
            f"This needs PostgreSQL, and {alias!r} is {connection.display_name}. {instead}"
        )
    try:
        with maintenance_session(alias) as cursor:
            if exclusive:
                _exclude_other_runs(cursor)
            yield cursor
    except DatabaseError as error:
        raise SnowflakeError(
            f"The database {alias!r} failed ({' '.join(str(error).split())}). Nothing is lost. "
            "Fix that and run the command again, or take it back with --cancel."
        ) from error


def _exclude_other_runs(cursor: CursorWrapper) -> None:
    with suppress(DatabaseError):  # So that a killed run's statement ends. Some systems lack it.
        cursor.execute("SET client_connection_check_interval = 500")
    cursor.execute("SET lock_timeout = '2s'")
    try:
        cursor.execute("SELECT pg_advisory_lock(1936617335, 2)")
    except OperationalError:
        raise SnowflakeError("Another run is widening this database. Wait for it to end.") from None
    cursor.execute("SET lock_timeout = 0")


@contextmanager
def planned(
    alias: str, labels: Sequence[str], allowed_triggers: Collection[str], *, exclusive: bool
) -> Iterator[Plan]:
    """Make a plan. With `exclusive`, no other run can start until the block ends."""
    options = connections.settings.get(alias, {}).get("OPTIONS", {})
    with _session(alias, exclusive=exclusive) as cursor:
        selection = Selection(cursor.db)
        columns = selection.choose(labels)
        plan = Plan(cursor, columns, allowed_triggers)
        if issuing := selection.keys_that_issue_snowflakes(columns):
            plan.refusals.append(
                f"This code would fill {', '.join(issuing)} with snowflakes. Processes that still "
                "have a 32-bit field would not find those rows, and could delete them by mistake. "
                "Take two deploys. First use BigAutoField, run this command, and deploy. When no "
                "older process is left, switch to the snowflake field, which needs no migration."
            )
        prepares = options.get("prepare_threshold") is not None
        if columns and prepares and options.get("server_side_binding"):
            plan.refusals.append(
                "DATABASES turns on prepared statements. One that returns a widened column would "
                "fail after the swap until its connection rolls back or closes. Remove "
                "prepare_threshold from OPTIONS, deploy that, and put it back afterwards."
            )
        yield plan


def widen(plan: Plan, report: Report) -> None:
    for group in plan.groups:
        steps.Widening(plan, group, report).run()
    for outcome in record_migrations(plan.cursor.db):
        report(outcome)


def cancel(alias: str, report: Report) -> list[str]:
    """Take back all that has not been swapped in, and return the tables that it concerned."""
    with _session(alias, exclusive=True) as cursor:
        return steps.cancel(cursor, report)
