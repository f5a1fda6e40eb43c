"""Planning, running and cancelling a widening, and recording the migrations that it replaces."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from django.apps import apps
from django.core.exceptions import FieldDoesNotExist
from django.db import DatabaseError, OperationalError, connections, router
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper
from django.db.migrations import AlterField
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.state import ProjectState
from django.db.models import BigIntegerField

from ..core.errors import SnowflakeError, one_line
from ..orm.fields import AnyField
from ..postgres.maintenance import Report, maintenance_session
from . import steps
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
            f"The database {alias!r} failed ({one_line(error)}). Nothing is lost. "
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


_WIDER = {
    f"{kind}{size}{name}": f"{kind}Big{name}"
    for kind, name in (("", "AutoField"), ("", "IntegerField"), ("Positive", "IntegerField"))
    for size in ("", "Small")
}


def record_migrations(connection: BaseDatabaseWrapper) -> Iterator[str]:
    """Record each pending one that does nothing but what is done. Says what became of each."""
    executor, selection = MigrationExecutor(connection), Selection(connection)
    graph, applied = executor.loader.graph, set(executor.loader.applied_migrations)
    for migration, _ in executor.migration_plan(graph.leaf_nodes()):
        key = migration.app_label, migration.name
        if not any(isinstance(operation, AlterField) for operation in migration.operations):
            continue
        state = executor.loader.project_state(key, at_end=False)
        is_concerned, other = False, []
        for operation in migration.operations:
            old = _widened_field(operation, migration.app_label, state, selection, connection.alias)
            is_concerned |= old is not None
            if old is None:
                other.append(operation.describe())
            elif not _differs_only_in_width(old, operation):
                other.append(f"{operation.describe()}, beyond its width")
            operation.state_forwards(migration.app_label, state)
        waiting = sorted(".".join(parent.key) for parent in graph.node_map[key].parents - applied)
        if not is_concerned:
            continue
        if other:
            yield (
                f"{migration} stays pending, since it also holds: {'; '.join(other)}. As it is, "
                "migrate would lock the widened tables and check their foreign keys again. Move "
                "those operations to a later migration, and run this command again."
            )
        elif waiting:
            yield (
                f"{migration} stays pending, since it comes after {', '.join(waiting)}. Apply that "
                "with `manage.py migrate APP NAME`, and run this command again."
            )
        else:
            executor.apply_migration(state, migration, fake=True)
            applied.add(key)
            yield f"{migration} is recorded as applied."


def _widened_field(
    operation: Any, app_label: str, before: ProjectState, selection: Selection, alias: str
) -> AnyField | None:
    """Return the old field if the operation widens it, and its columns are wide now."""
    if not (isinstance(operation, AlterField) and isinstance(operation.field, BigIntegerField)):
        return None
    old: AnyField = before.models[app_label, operation.model_name_lower].fields[operation.name]
    with suppress(LookupError, FieldDoesNotExist):  # A later migration may have removed it.
        model = apps.get_model(app_label, operation.model_name)
        field: Any = model._meta.get_field(operation.name)
        is_elsewhere = not router.allow_migrate_model(alias, model)
        if old.get_internal_type() in _WIDER and (is_elsewhere or selection.is_wide(field)):
            return old
    return None


def _differs_only_in_width(old: AnyField, operation: Any) -> bool:
    same_kind = _WIDER[old.get_internal_type()] == operation.field.get_internal_type()
    return same_kind and _options(old) == _options(operation.field)


def _options(field: AnyField) -> dict[str, object]:
    """Return those options of a field that affect its column."""
    unstored = {*field.non_db_attrs, "auto_created", "serialize", "default"} - {"db_column"}
    return {name: value for name, value in field.deconstruct()[3].items() if name not in unstored}
