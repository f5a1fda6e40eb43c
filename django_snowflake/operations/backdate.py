from collections.abc import Sequence
from typing import Any

from django.apps import apps
from django.db import connections, models, router
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.operations.base import Operation, OperationCategory
from django.db.migrations.state import ProjectState
from django.utils import timezone

from .. import conf
from ..core.bits import to_datetime
from ..core.errors import SnowflakeError
from ..core.layout import Layout, bits_of
from ..core.text import exact_id
from ..fields import TimeOrderedField, snowflake_key
from ..orm.paths import field_at
from ..orm.timestamps import as_stored
from .id_map import COLUMNS, fill_sql, map_table
from .keys import KeyColumns
from .references import has_rows, stored_models, stored_when_reversing

ROWS_NAMED = 10


class BackdateIds(Operation):
    """Replaces counter keys with IDs dated by `timestamp`, wherever the keys are referred to.

    `below` limits it to lower keys. `also` names further columns that hold them, as
    "app.Model.field".
    """

    category = OperationCategory.PYTHON
    reduces_to_sql = False

    def __init__(
        self, model_name: str, timestamp: str, *, below: int | None = None, also: Sequence[str] = ()
    ) -> None:
        self.model_name = model_name
        self.timestamp = timestamp
        self.below = None if below is None else exact_id(below)
        self.also = also

    def describe(self) -> str:
        return f"Backdate the IDs of {self.model_name} from {self.timestamp}"

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        pass

    def database_forwards(
        self,
        app_label: str,
        schema_editor: BaseDatabaseSchemaEditor,
        from_state: ProjectState,
        to_state: ProjectState,
    ) -> None:
        connection = schema_editor.connection
        if not (model := self._model(app_label, connection, from_state)):
            return
        key, timestamp = snowflake_key(model), field_at(model, self.timestamp)
        if (
            key is None
            and _counts_today(model)
            and model._base_manager.using(connection.alias).exists()
        ):
            raise SnowflakeError(
                f"The primary key of {self.model_name} is a counter. Make it a SnowflakeAutoField "
                "or a SnowflakeField first."
            )
        layout = key.layout if key else conf.get().layout
        if not isinstance(timestamp, models.DateTimeField) or timestamp.model is not model:
            raise SnowflakeError(f"{self.model_name} has no DateTimeField named {self.timestamp}.")
        if not layout.worker_bits:
            raise SnowflakeError("Backdating needs a layout with worker bits, to keep IDs apart.")
        keys = KeyColumns(connection, stored_models(from_state), model, self.also)
        keys.check_changeable()
        below = bits_of(layout).first_dated_id if self.below is None else self.below
        self._check_times(model._base_manager.using(connection.alias).filter(pk__lt=below), layout)
        keys.check_widths()

        # MariaDB commits this at once, so after a failure the table is there, but empty.
        schema_editor.execute(f"CREATE TABLE IF NOT EXISTS {keys.map} ({COLUMNS})")
        with keys.rewriting() as cursor:
            if has_rows(connection, map_table(model)):
                raise SnowflakeError(
                    f"{keys.map} holds the map of an earlier backdating. Rename it, or drop it."
                )
            cursor.execute(*fill_sql(connection, model, timestamp, layout, below))
            keys.rewrite(cursor, "old_id", "new_id")

    def database_backwards(
        self,
        app_label: str,
        schema_editor: BaseDatabaseSchemaEditor,
        from_state: ProjectState,
        to_state: ProjectState,
    ) -> None:
        connection = schema_editor.connection
        if not (model := self._model(app_label, connection, from_state)):
            return
        if has_rows(connection, map_table(model)):
            stored = stored_when_reversing(connection, from_state, model)
            keys = KeyColumns(connection, stored, model, self.also)
            with keys.rewriting() as cursor:
                keys.rewrite(cursor, "new_id", "old_id")
        schema_editor.execute(f"DROP TABLE {schema_editor.quote_name(map_table(model))}")

    def _model(self, app_label: str, connection: BaseDatabaseWrapper, state: ProjectState) -> Any:
        """None if its table is not in this database."""
        state.clear_delayed_apps_cache()  # Otherwise related models may be out of date.
        model: Any = state.apps.get_model(app_label, self.model_name)._meta.concrete_model
        # Migrations record a SnowflakeAutoField as a BigAutoField.
        if not isinstance(model._meta.pk, TimeOrderedField | models.BigAutoField):
            raise SnowflakeError(
                f"The primary key of {self.model_name} is not a snowflake field of its own. Alter "
                "the field first, or name the parent model that has it."
            )
        return model if self.allow_migrate_model(connection.alias, model) else None

    def _check_times(self, rows: models.QuerySet[models.Model], layout: Layout) -> None:
        earliest = to_datetime(bits_of(layout).first_dated_at)
        faults = {
            "is NULL": ("isnull", True),
            "is too early for the layout": ("lt", as_stored(earliest)),
            "is in the future": ("gt", timezone.now()),
        }
        found = []
        for fault, (lookup, value) in faults.items():
            bad = rows.filter(**{f"{self.timestamp}__{lookup}": value}).order_by("pk")
            if ids := list(bad.values_list("pk", flat=True)[:ROWS_NAMED]):
                more = f" and {bad.count() - len(ids):,} more" if bad.count() > len(ids) else ""
                found.append(f"{fault} in the rows {', '.join(map(str, ids))}{more}")
        if found:
            raise SnowflakeError(
                f"{self.model_name}.{self.timestamp} {'; it '.join(found)}. Nothing was changed. "
                f"Give those rows a time between {earliest:%Y-%m-%d %H:%M:%S} UTC and now. If the "
                'project has issued no ID yet, you can set an earlier SNOWFLAKE["EPOCH"] instead.'
            )


def _counts_today(historical: type[models.Model]) -> bool:
    try:
        return snowflake_key(apps.get_model(historical._meta.label)) is None
    except LookupError:  # It has been renamed or deleted since.
        return False


def backdated_id(
    model: type[models.Model], old_id: int | str, *, using: str | None = None
) -> int | None:
    """The ID that BackdateIds gave the row which had `old_id`, or None. For redirects."""
    key = snowflake_key(model)
    if key is None:
        raise TypeError(f"{model.__name__} has no snowflake key.")
    connection = connections[using or router.db_for_read(model)]
    table = connection.ops.quote_name(map_table(key.model))
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT new_id FROM {table} WHERE old_id = %s", [exact_id(old_id)])
        row = cursor.fetchone()
    return row[0] if row else None
