"""Finding and rewriting the columns that hold a model's keys, during a migration."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.apps import apps as installed
from django.db import DatabaseError, models, router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper, truncate_name
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.state import ProjectState

from ..core.errors import SnowflakeError
from ..db.connections import SESSIONS
from ..db.session import ErrorKind
from ..orm.fields import AnyField
from ..orm.migrate import report_progress
from ..orm.paths import field_at, generic_keys, label_of, source_field
from ..orm.widths import is_narrow
from ..postgres.maintenance import require_every_row

Model = type[models.Model]


def stored_models(state: ProjectState) -> list[Model]:
    """List the models. Apps without migrations have no history, so they are taken as they are."""
    migrated = state.apps.get_models(include_auto_created=True)
    current = installed.get_models(include_auto_created=True)
    return [model for model in migrated if model._meta.app_label not in state.real_apps] + [
        model for model in current if model._meta.app_label in state.real_apps
    ]


def stored_when_reversing(
    connection: BaseDatabaseWrapper, state: ProjectState, model: Model
) -> list[Model]:
    """List the models in reverse, when a migration's state may lack unrelated apps."""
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
    """Return True if the table exists and has a row."""
    require_every_row(connection, connection.ops.quote_name(table))
    try:
        with transaction.atomic(connection.alias), connection.cursor() as cursor:
            cursor.execute(f"SELECT 1 FROM {connection.ops.quote_name(table)} LIMIT 1")
            return cursor.fetchone() is not None
    except DatabaseError as error:
        if SESSIONS[connection.vendor].error_kind(error) is not ErrorKind.NO_TABLE:
            raise
        return False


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
        """Return the key itself, and the foreign keys that lead to it."""
        for field in filter(self._holds_key, self._fields):
            if not router.allow_migrate_model(self._connection.alias, field.model):
                report_progress(f"{field} is in another database. Rewrite it from the map.")
            elif self._is_in_use(field.model):
                yield field

    def named(self, path: str) -> Any:
        label, _, name = path.rpartition(".")
        field = field_at(self._models.get(label.lower()), name)
        if not field:
            raise SnowflakeError(f'There is no field {path}. Write "app.Model.field".')
        require_every_row(
            self._connection, self._connection.ops.quote_name(field.model._meta.db_table)
        )
        return field

    def generic(self) -> Iterator[tuple[Any, AnyField, list[int]]]:
        """Yield the two columns of each generic relation to the model, and its content types."""
        # Migrations do not record generic foreign keys, so they are looked up in today's models.
        object_ids = {label_of(link): object_id.name for _, link, object_id in generic_keys()}
        current = {
            label_of(f) for model in installed.get_models() for f in model._meta.local_fields
        }
        for link in self._fields:
            ids = self._content_types_in(link)
            if not ids:
                continue
            object_id = field_at(link.model, object_ids.get(label_of(link), ""))
            if not object_id and (label_of(link) in object_ids or label_of(link) not in current):
                raise SnowflakeError(
                    f"{link} may belong to a generic relation to {self._key}, but a later "
                    "migration renames or removes a part of that. Nothing was changed. Make this "
                    "migration depend on that one."
                )
            if object_id and not isinstance(object_id, models.UUIDField):
                yield link, object_id, ids

    def _content_types_in(self, link: Any) -> list[int]:
        """Return the content types in this column whose models have the key."""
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


class KeyColumns:
    """Checks and rewrites every column that holds the primary keys of a model."""

    def __init__(
        self,
        connection: BaseDatabaseWrapper,
        stored: list[Model],
        model: Model,
        also: Sequence[str],
    ) -> None:
        self.connection = connection
        self.map = connection.ops.quote_name(map_table(model))
        references = References(connection, stored, model)
        self._direct = [*references.direct(), *map(references.named, also)]
        self._generic = list(references.generic())

    def check_widths(self) -> None:
        in_use = [object_id for _, object_id, _ in self._generic]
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


def map_table(model: Model) -> str:
    # The limit is fixed, so that the name is the same on every kind of database.
    return truncate_name(f"{model._meta.db_table}_id_map".replace('"', ""), 63)
