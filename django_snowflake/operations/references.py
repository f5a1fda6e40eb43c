"""Finding the columns that hold a model's keys, as the database has them during a migration."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps as installed
from django.db import DatabaseError, models, router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.state import ProjectState

from ..core.errors import SnowflakeError
from ..issuing.db.connections import DIALECTS
from ..orm import progress
from ..orm.base import AnyField
from ..orm.generic import generic_keys
from ..orm.paths import field_at, source_field
from ..postgres.tables import require_every_row

Model = type[models.Model]


def stored_models(state: ProjectState) -> list[Model]:
    """A state has no relations for apps without migrations, so those are taken as they are now."""
    migrated = state.apps.get_models(include_auto_created=True)
    current = installed.get_models(include_auto_created=True)
    return [model for model in migrated if model._meta.app_label not in state.real_apps] + [
        model for model in current if model._meta.app_label in state.real_apps
    ]


def stored_when_reversing(
    connection: BaseDatabaseWrapper, state: ProjectState, model: Model
) -> list[Model]:
    """In reverse, a migration's state may lack any app that it does not depend on."""
    executor, recorded = MigrationExecutor(connection), ProjectState(real_apps=state.real_apps)
    graph, applied = executor.loader.graph, executor.loader.applied_migrations
    for migration, _ in executor.migration_plan(graph.leaf_nodes(), clean_start=True):
        if (migration.app_label, migration.name) in applied:
            migration.mutate_state(recorded, preserve=False)
    own_app = model._meta.app_label
    if (own_app, model._meta.model_name) not in recorded.models:
        raise SnowflakeError(
            f"This migration goes on to rename or delete {model._meta.label}, so what refers to it "
            "cannot be found. Give BackdateIds a migration of its own, also when you squash."
        )
    return [each for each in stored_models(state) if each._meta.app_label == own_app] + [
        each for each in stored_models(recorded) if each._meta.app_label != own_app
    ]


def has_rows(connection: BaseDatabaseWrapper, table: str) -> bool:
    """The table may be missing. Only the database knows how it spells the name, so it is asked."""
    require_every_row(connection, connection.ops.quote_name(table))
    try:
        with transaction.atomic(connection.alias), connection.cursor() as cursor:
            cursor.execute(f"SELECT 1 FROM {connection.ops.quote_name(table)} LIMIT 1")
            return cursor.fetchone() is not None
    except DatabaseError as error:
        if DIALECTS[connection.vendor].fault(error) != "missing":
            raise
        return False


def _label(field: Any) -> str:
    return f"{field.model._meta.label_lower}.{field.name}"


class References:
    """The models come from several registries, so they are compared by their labels."""

    def __init__(self, connection: BaseDatabaseWrapper, stored: list[Model], model: Model) -> None:
        self._connection, self._key = connection, model._meta.label_lower
        self._models = {each._meta.label_lower: each for each in stored}
        self._fields = [
            field
            for each in stored
            if each._meta.can_migrate(connection)
            for field in each._meta.local_fields
        ]

    def direct(self) -> Iterator[AnyField]:
        """The key itself, and the foreign keys that lead to it."""
        for field in filter(self._holds_key, self._fields):
            if not router.allow_migrate_model(self._connection.alias, field.model):
                progress.report(f"{field} is in another database. Rewrite it from the map.")
            elif self._is_in_use(field.model):
                yield field

    def named(self, path: str) -> Any:
        label, _, name = path.rpartition(".")
        if not (field := field_at(self._models.get(label.lower()), name)):
            raise SnowflakeError(f'There is no field {path}. Write "app.Model.field".')
        require_every_row(
            self._connection, self._connection.ops.quote_name(field.model._meta.db_table)
        )
        return field

    def generic(self) -> Iterator[tuple[Any, AnyField, list[int]]]:
        """The two columns of each generic relation to the model, and its content types' keys."""
        # Migrations do not record generic foreign keys, so they are looked up in today's models.
        object_ids = {_label(link): object_id.name for _, link, object_id in generic_keys()}
        current = {_label(f) for model in installed.get_models() for f in model._meta.local_fields}
        for link in self._fields:
            if not (ids := self._content_types_in(link)):
                continue
            object_id = field_at(link.model, object_ids.get(_label(link), ""))
            if not object_id and (_label(link) in object_ids or _label(link) not in current):
                raise SnowflakeError(
                    f"{link} may belong to a generic relation to {self._key}, but a later "
                    "migration renames or removes a part of that. Nothing was changed. Make this "
                    "migration depend on that one."
                )
            if object_id and not isinstance(object_id, models.UUIDField):
                yield link, object_id, ids

    def _content_types_in(self, link: Any) -> list[int]:
        """Those among a column's values whose models have the key."""
        types = link.related_model
        if not (types and types._meta.label == "contenttypes.ContentType"):
            return []
        if not self._is_in_use(link.model):
            return []
        sharing = {label for label, each in self._models.items() if self._holds_key(each._meta.pk)}
        rows = link.model._base_manager.using(self._connection.alias).order_by().distinct()
        used = rows.values_list(link.name, f"{link.name}__app_label", f"{link.name}__model")
        return [pk for pk, app, name in used if f"{app}.{name}".lower() in sharing]

    def _holds_key(self, field: AnyField) -> bool:
        source: Any = source_field(field)
        return bool(source and source.primary_key and source.model._meta.label_lower == self._key)

    def _is_in_use(self, model: Model) -> bool:
        is_here = router.allow_migrate_model(self._connection.alias, model)
        return is_here and has_rows(self._connection, model._meta.db_table)
