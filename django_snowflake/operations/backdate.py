"""Replacing the keys that a counter gave with IDs that are dated by a column."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from django.apps import apps
from django.db import connections, models, router
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.operations.base import OperationCategory
from django.db.migrations.state import ProjectState
from django.db.models import Model
from django.utils import timezone

from .. import conf
from ..core.bits import to_datetime
from ..core.errors import SnowflakeError
from ..core.layout import Layout, bits_of
from ..core.text import exact_id
from ..fields import TimeOrderedField, snowflake_key
from ..orm.datetimes import as_stored, divided, unix_ms_sql
from ..orm.fields import AnyField, Sql
from ..orm.migrate import DatabaseOperation
from ..orm.paths import field_at
from .references import KeyColumns, has_rows, map_table, stored_models, stored_when_reversing

ROWS_NAMED = 10


class BackdateIds(DatabaseOperation):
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

    def forwards(self, app_label: str, editor: BaseDatabaseSchemaEditor, state: Any) -> None:
        connection = editor.connection
        model = self._model(app_label, connection, state)
        if not model:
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
        keys = KeyColumns(connection, stored_models(state), model, self.also)
        keys.check_changeable()
        below = bits_of(layout).first_dated_id if self.below is None else self.below
        self._check_times(model._base_manager.using(connection.alias).filter(pk__lt=below), layout)
        keys.check_widths()

        # MariaDB commits this at once, so after a failure the table is there, but empty.
        editor.execute(f"CREATE TABLE IF NOT EXISTS {keys.map} ({COLUMNS})")
        with keys.rewriting() as cursor:
            if has_rows(connection, map_table(model)):
                raise SnowflakeError(
                    f"{keys.map} holds the map of an earlier backdating. Rename it, or drop it."
                )
            cursor.execute(*fill_sql(connection, model, timestamp, layout, below))
            keys.rewrite(cursor, "old_id", "new_id")

    def backwards(self, app_label: str, editor: BaseDatabaseSchemaEditor, state: Any) -> None:
        connection = editor.connection
        model = self._model(app_label, connection, state)
        if not model:
            return
        if has_rows(connection, map_table(model)):
            stored = stored_when_reversing(connection, state, model)
            keys = KeyColumns(connection, stored, model, self.also)
            with keys.rewriting() as cursor:
                keys.rewrite(cursor, "new_id", "old_id")
        editor.execute(f"DROP TABLE {editor.quote_name(map_table(model))}")

    def _model(self, app_label: str, connection: BaseDatabaseWrapper, state: ProjectState) -> Any:
        """Return the model, or None if its table is not in this database."""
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
        problems = {
            "is NULL": ("isnull", True),
            "is too early for the layout": ("lt", as_stored(earliest)),
            "is in the future": ("gt", timezone.now()),
        }
        found = []
        for problem, (lookup, value) in problems.items():
            bad = rows.filter(**{f"{self.timestamp}__{lookup}": value}).order_by("pk")
            if ids := list(bad.values_list("pk", flat=True)[:ROWS_NAMED]):
                more = f" and {bad.count() - len(ids):,} more" if bad.count() > len(ids) else ""
                found.append(f"{problem} in the rows {', '.join(map(str, ids))}{more}")
        if found:
            raise SnowflakeError(
                f"{self.model_name}.{self.timestamp} {'; it '.join(found)}. Nothing was changed. "
                f"Give those rows a time between {earliest:%Y-%m-%d %H:%M:%S} UTC and now. The "
                "layout has no IDs for an earlier time. If the project has issued none yet, set "
                'SNOWFLAKE["EPOCH"] to a time before its oldest row instead.'
            )


def _counts_today(historical: type[models.Model]) -> bool:
    try:
        return snowflake_key(apps.get_model(historical._meta.label)) is None
    except LookupError:  # It has been renamed or deleted since.
        return False


def backdated_id(
    model: type[models.Model], old_id: int | str, *, using: str | None = None
) -> int | None:
    """Return the ID that BackdateIds gave the row which had `old_id`, or None."""
    key = snowflake_key(model)
    if key is None:
        raise TypeError(f"{model.__name__} has no snowflake key.")
    connection = connections[using or router.db_for_read(model)]
    table = connection.ops.quote_name(map_table(key.model))
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT new_id FROM {table} WHERE old_id = %s", [exact_id(old_id)])
        row = cursor.fetchone()
    return row[0] if row else None


COLUMNS = "old_id BIGINT NOT NULL PRIMARY KEY, new_id BIGINT NOT NULL UNIQUE"


def fill_sql(
    connection: BaseDatabaseWrapper,
    model: type[Model],
    timestamp: AnyField,
    layout: Layout,
    below: int,
) -> Sql:
    """Give each key under `below` the first free ID of the backdating worker from its time on.

    That worker's IDs are numbered in order, and called slots. Some are taken by rows of the table.
    The query has four steps:

    1. wishes: each old row wishes for the first slot of its time, and is numbered n in time order.
    2. counted_free: the slots are renumbered with the taken ones left out.
    3. spread: each row gets its wish, or the slot after the previous row's if that is later. This
       comes to n + max(wish - n) over the rows so far.
    4. placed: the taken slots are counted back in.
    """
    quote = connection.ops.quote_name
    table, key = quote(model._meta.db_table), quote(str(model._meta.pk.column))
    bits = bits_of(layout)
    time_unit, sequence_unit = 1 << bits.time_shift, bits.sequence_step
    numbers = capacity = bits.capacity
    fixed_bits = bits.backdating_worker << bits.worker_shift
    if bits.rounding_at(layout.max_id(datetime.now(UTC))):
        # No odd number is round, so those are the slots, except at the end of the tick.
        numbers, sequence_unit, fixed_bits = numbers // 2, 2, fixed_bits | 1
        capacity = (bits.capacity - max(each.tail for each in bits.roundings)) // 2
    other_bits = time_unit - 1 - (numbers - 1) * sequence_unit

    written = quote(str(timestamp.column))
    ms, params = unix_ms_sql(connection, written, bits)
    first_slot = f"{divided(connection, f'({ms} - {layout.epoch})', layout.tick_ms)} * {capacity}"
    place_in_tick = f"{divided(connection, key, sequence_unit)} %% {numbers}"
    own_slot = f"{divided(connection, key, time_unit)} * {capacity} + {place_in_tick}"
    new_id = (
        f"{divided(connection, 'slot', capacity)} * {time_unit} "
        f"+ slot %% {capacity} * {sequence_unit} + {fixed_bits}"
    )
    so_far = "ROWS UNBOUNDED PRECEDING"
    count_taken = "COUNT(CASE WHEN taken = 1 THEN 1 END)"
    sql = f"""
        INSERT INTO {quote(map_table(model))} (old_id, new_id)
        WITH wishes AS (
            SELECT {key} AS old_id, 0 AS taken, {first_slot} AS slot,
                ROW_NUMBER() OVER (ORDER BY {written}, {key}) AS n
            FROM {table} WHERE {key} < {below}
            UNION ALL
            SELECT {key}, 1, {own_slot}, 0
            FROM {table} WHERE {key} >= 0 AND ({key} & {other_bits}) = {fixed_bits}
            AND {place_in_tick} < {capacity}
        ), counted_free AS (
            SELECT old_id, taken, CAST(n AS {{signed}}) AS n,
                slot + taken - {count_taken} OVER (ORDER BY slot, taken {so_far}) AS free
            FROM wishes
        ), spread AS (
            SELECT old_id, taken, CASE WHEN taken = 1 THEN free
                ELSE n + MAX(free - n) OVER (PARTITION BY taken ORDER BY n {so_far}) END AS free
            FROM counted_free
        ), placed AS (
            SELECT old_id, taken,
                free + {count_taken} OVER (ORDER BY free, taken DESC {so_far}) AS slot
            FROM spread
        )
        SELECT old_id, {new_id} FROM placed WHERE taken = 0
    """
    return sql.replace("{signed}", "SIGNED" if connection.vendor == "mysql" else "BIGINT"), params
