"""What `snowflake widen` does, in order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from django.db import DatabaseError, OperationalError, connections
from django.db.backends.utils import CursorWrapper
from django.template.defaultfilters import filesizeformat

from ...checks.columns import check_real_columns
from ...core.errors import SnowflakeError
from ..base import ActionCommand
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
        with connection.cursor() as cursor:
            cursor.execute("SET statement_timeout = 0; SET jit = off")
            if exclusive:
                _be_the_only_run(cursor)
            yield cursor
    except DatabaseError as error:
        raise SnowflakeError(
            f"The database {alias!r} failed ({' '.join(str(error).split())}). Nothing is lost. "
            "Mend that and run the command again, or take it back with --cancel."
        ) from error
    finally:
        connection.close()
        if pool := getattr(connection, "close_pool", None):  # A pool would keep the lock.
            pool()


def _be_the_only_run(cursor: CursorWrapper) -> None:
    with suppress(DatabaseError):  # So that a killed run's statement ends. Some systems lack it.
        cursor.execute("SET client_connection_check_interval = 500")
    cursor.execute("SET lock_timeout = '2s'")
    try:
        cursor.execute("SELECT pg_advisory_lock(1936617335, 2)")
    except OperationalError:
        raise SnowflakeError("Another run is widening this database. Wait for it to end.") from None
    cursor.execute("SET lock_timeout = 0")


def widen(
    command: ActionCommand,
    labels: Sequence[str],
    alias: str,
    *,
    only_plan: bool,
    confirm: Callable[[], None],
) -> None:
    with _session(alias, exclusive=not only_plan) as cursor:
        plan = Plan(cursor, Selection(cursor.db).choose(labels))
        _show(command, plan)
        if plan.refusals:
            raise SnowflakeError(f"Obstacles found: {len(plan.refusals)}. Nothing was changed.")
        if only_plan:
            return
        if plan.groups:
            confirm()
        for group in plan.groups:
            steps.Widening(cursor, group, command.say).run()
        for outcome in record_migrations(cursor.db):
            command.say(outcome)
        for left in () if labels else check_real_columns([alias]):
            command.say(f"{left.msg} {left.hint}")


def cancel(command: ActionCommand, alias: str) -> None:
    with _session(alias, exclusive=True) as cursor:
        tables = steps.cancel(cursor, command.say)
    command.say(f"Taken back: {', '.join(tables)}." if tables else "There is nothing to take back.")


def _show(command: ActionCommand, plan: Plan) -> None:
    if not plan.groups:
        command.say(
            "No such column is left to widen. For one that E010 does not name, give its label."
        )
        return
    sizes = plan.sizes()
    command.write_table(
        ("TABLE", "COLUMNS", "ROWS", "SIZE"),
        [(table, columns, f"{rows:,}", _bytes(size)) for table, columns, rows, size, _ in sizes],
    )
    room = _bytes(sum(room for *_, room in sizes))
    command.say(f"It needs up to {room} more on disk, and about as much in the write-ahead log.")
    for refusal in plan.refusals:
        command.say(f"Refused: {refusal}")


def _bytes(count: int) -> str:
    return filesizeformat(count).replace("\xa0", " ")
