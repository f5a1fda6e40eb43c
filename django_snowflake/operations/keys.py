from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.apps import apps as installed
from django.apps.registry import Apps
from django.db import models, router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.state import ModelState, ProjectState

from ..core.errors import SnowflakeError
from ..orm.generic import generic_keys, is_narrow
from ..orm.paths import field_at, source_field
from .id_map import map_table


def stored_models(connection: BaseDatabaseWrapper, state: ProjectState, app_label: str) -> Apps:
    """The models of every app as the database has them now.

    A migration's own state may lack any app that it does not depend on, above all when it is
    reversed, and has no relations for apps without migrations.
    """
    loader = MigrationLoader(connection)
    applied = loader.applied_migrations.keys() & loader.graph.nodes.keys()
    latest = [key for key in applied if not loader.graph.node_map[key].children & applied]
    others = loader.project_state(latest).models if latest else {}
    current_labels = {label for label, _ in others} - {app_label}
    found = {key: model for key, model in state.models.items() if key[0] not in current_labels}
    found |= {key: model for key, model in others.items() if key[0] in current_labels}
    unmigrated = [m for m in installed.get_models() if m._meta.app_label in loader.unmigrated_apps]
    for model in map(ModelState.from_model, unmigrated):
        found.setdefault((model.app_label, model.name_lower), model)
    return ProjectState({key: model.clone() for key, model in found.items()}).apps


class KeyColumns:
    """Every column that holds the primary keys of a model."""

    def __init__(
        self,
        connection: BaseDatabaseWrapper,
        apps: Apps,
        model: type[models.Model],
        also: Sequence[str],
    ) -> None:
        self.connection = connection
        self.model = model
        self.map = connection.ops.quote_name(map_table(model))
        key, existing = model._meta.pk, set(connection.introspection.table_names())
        tables = [
            other
            for other in apps.get_models(include_auto_created=True)
            if other._meta.can_migrate(connection)
            and router.allow_migrate_model(connection.alias, other)
            # Introspection does not look into other schemas.
            and (other._meta.db_table in existing or '"' in other._meta.db_table)
        ]
        self._direct = [
            f for table in tables for f in table._meta.local_fields if source_field(f) is key
        ]
        for path in also:
            label, _, name = path.rpartition(".")
            self._direct.append(apps.get_model(label)._meta.get_field(name))

        # Migrations do not record generic foreign keys, so they are looked up in today's models.
        self._generic = []
        by_label = {table._meta.label: table for table in tables}
        sharing = {
            m._meta.label_lower for m in apps.get_models() if source_field(m._meta.pk) is key
        }
        for current, *fields in generic_keys():
            table = by_label.get(current._meta.label)
            content_type, object_id = (field_at(table, field.name) for field in fields)
            if content_type and object_id:
                types = content_type.related_model._base_manager.using(connection.alias)
                if ids := [t.pk for t in types if f"{t.app_label}.{t.model}" in sharing]:
                    self._generic.append((content_type, object_id, ids))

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
