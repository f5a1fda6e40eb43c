from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.apps import apps as installed
from django.db import DatabaseError, models, router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.state import ProjectState

from ..core.errors import SnowflakeError
from ..issuing.db.connections import DIALECTS
from ..orm.base import AnyField
from ..orm.generic import generic_keys, is_narrow
from ..orm.paths import field_at, source_field
from .id_map import map_table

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
    """Then the state may lack any app that the migration does not depend on."""
    executor, recorded = MigrationExecutor(connection), ProjectState(real_apps=state.real_apps)
    for migration, _ in executor.migration_plan(executor.loader.graph.leaf_nodes(), True):
        if (migration.app_label, migration.name) in executor.loader.applied_migrations:
            migration.mutate_state(recorded, preserve=False)
    own_app = model._meta.app_label
    if (own_app, model._meta.model_name) not in recorded.models:
        raise SnowflakeError(
            f"This migration goes on to rename or delete {model._meta.label}, so what refers to it "
            "cannot be found. Give BackdateIds a migration of its own."
        )
    return [each for each in stored_models(state) if each._meta.app_label == own_app] + [
        each for each in stored_models(recorded) if each._meta.app_label != own_app
    ]


class KeyColumns:
    """Every column that holds the primary keys of a model."""

    def __init__(
        self,
        connection: BaseDatabaseWrapper,
        stored: list[Model],
        model: Model,
        also: Sequence[str],
    ) -> None:
        self.connection = connection
        self.model = model
        self.map = connection.ops.quote_name(map_table(model))
        by_label = {each._meta.label_lower: each for each in stored}
        fields = (field for each in stored for field in each._meta.local_fields)
        self._direct = [f for f in fields if self._holds_key(f) and self._is_here(f.model)]
        for path in also:
            label, _, name = path.rpartition(".")
            if not (named := field_at(by_label.get(label.lower()), name)):
                raise SnowflakeError(f'There is no field {path}. Write "app.Model.field".')
            self._direct.append(named)
        # Migrations do not record generic foreign keys, so they are looked up in today's models.
        self._generic = []
        sharing = {label for label, each in by_label.items() if self._holds_key(each._meta.pk)}
        for current, *pair in generic_keys():
            table = by_label.get(current._meta.label_lower)
            content_type, object_id = (field_at(table, field.name) for field in pair)
            if content_type and object_id and self._is_here(object_id.model):
                types = content_type.related_model._base_manager.using(connection.alias)
                if ids := [t.pk for t in types if f"{t.app_label}.{t.model}".lower() in sharing]:
                    self._generic.append((content_type, object_id, ids))

    def _holds_key(self, field: AnyField) -> bool:
        """The models come from several registries, so they are compared by label."""
        source: Any = source_field(field)
        is_key = source is not None and source.primary_key
        return is_key and source.model._meta.label_lower == self.model._meta.label_lower

    def _is_here(self, model: Model) -> bool:
        connection, alias = self.connection, self.connection.alias
        if not (model._meta.can_migrate(connection) and router.allow_migrate_model(alias, model)):
            return False
        try:  # An app without migrations may have no tables.
            with transaction.atomic(alias):
                model._base_manager.using(alias).exists()
        except DatabaseError as error:
            if DIALECTS[connection.vendor].fault(error) != "missing":
                raise
            return False
        return True

    def check_widths(self) -> None:
        in_use = [
            object_id
            for content_type, object_id, ids in self._generic
            if object_id.model._base_manager.using(self.connection.alias)
            .filter(**{f"{content_type.name}__in": ids})
            .exists()
        ]
        if narrow := [str(field) for field in (*self._direct, *in_use) if is_narrow(field)]:
            raise SnowflakeError(
                f"{', '.join(narrow)} cannot hold a 64-bit ID. Nothing was changed. Make it a "
                "BigIntegerField first."
            )

    def check_changeable(self) -> None:
        if self.connection.vendor != "postgresql":
            return
        with self.connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_extension WHERE extname = 'citus'")
            for field in self._direct if cursor.fetchone() else ():
                cursor.execute(
                    "SELECT 1 FROM pg_dist_partition WHERE logicalrelid = to_regclass(%s) "
                    "AND partkey IS NOT NULL",
                    [self.connection.ops.quote_name(field.model._meta.db_table)],
                )
                if cursor.fetchone():
                    raise SnowflakeError(
                        f"{field} is in a table that Citus has distributed, where its values "
                        "cannot be rewritten. Nothing was changed. Backdate before you distribute, "
                        "or call undistribute_table() first."
                    )

    @contextmanager
    def rewriting(self) -> Iterator[CursorWrapper]:
        connection = self.connection
        with (
            connection.constraint_checks_disabled(),
            transaction.atomic(connection.alias),
            connection.cursor() as cursor,
        ):
            yield cursor
            if connection.vendor == "postgresql":  # Pending checks would block a later ALTER.
                connection.check_constraints()

    def rewrite(self, cursor: CursorWrapper, source: str, target: str) -> None:
        quote, connection = self.connection.ops.quote_name, self.connection
        for field in dict.fromkeys(self._direct):
            table, column = quote(field.model._meta.db_table), quote(str(field.column))
            cursor.execute(
                f"UPDATE {table} SET {column} = "
                f"(SELECT m.{target} FROM {self.map} m WHERE m.{source} = {table}.{column}) "
                f"WHERE {column} IN (SELECT m.{source} FROM {self.map} m)"
            )
        number = models.BigIntegerField().cast_db_type(connection)
        for content_type, field, ids in self._generic:
            table, column = quote(field.model._meta.db_table), quote(str(field.column))
            as_text = connection.vendor == "postgresql" and not isinstance(
                field, models.IntegerField
            )
            new = f"CAST(m.{target} AS text)" if as_text else f"m.{target}"
            cursor.execute(
                f"UPDATE {table} SET {column} = COALESCE((SELECT {new} FROM {self.map} m "
                f"WHERE m.{source} = CAST({table}.{column} AS {number})), {column}) "
                f"WHERE {quote(content_type.column)} IN ({', '.join(map(str, ids))})"
            )
