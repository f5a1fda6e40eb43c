"""Recording the migrations that a widening has made needless."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.apps import apps
from django.core.exceptions import FieldDoesNotExist
from django.db import router
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations import AlterField
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.state import ProjectState
from django.db.models import BigIntegerField

from ..orm.base import AnyField
from .selection import Selection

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
            executor.record_migration(migration)  # type: ignore[arg-type,call-arg]
            applied.add(key)
            yield f"{migration} is recorded as applied."


def _widened_field(
    operation: Any, app_label: str, before: ProjectState, selection: Selection, alias: str
) -> AnyField | None:
    """The field as it was, if the operation takes it to 64 bits and its columns have them now."""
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
    """Those that the database knows of."""
    unstored = {*field.non_db_attrs, "auto_created", "serialize", "default"} - {"db_column"}
    return {name: value for name, value in field.deconstruct()[3].items() if name not in unstored}
