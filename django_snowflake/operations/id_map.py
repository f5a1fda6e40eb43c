"""The table that pairs each old key with a backdated ID, and the SQL that works those out."""

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import truncate_name
from django.db.models import Model

from ..core.layout import Layout, bits_of
from ..orm.base import AnyField, Sql
from ..orm.timestamps import divided, unix_ms_sql

COLUMNS = "old_id BIGINT NOT NULL PRIMARY KEY, new_id BIGINT NOT NULL UNIQUE"


def map_table(model: type[Model]) -> str:
    # The limit is fixed, so that the name is the same on every kind of database.
    return truncate_name(f"{model._meta.db_table}_id_map".replace('"', ""), 63)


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
    capacity, worker = bits_of(layout).capacity, bits_of(layout).backdating_worker
    time_unit, sequence_unit = (
        1 << bits_of(layout).time_shift,
        1 << bits_of(layout).shift["sequence"],
    )
    fixed_bits = worker << bits_of(layout).shift["worker"]
    other_bits = time_unit - 1 - (capacity - 1) * sequence_unit

    written = quote(str(timestamp.column))
    ms, params = unix_ms_sql(connection, written, bits_of(layout))
    first_slot = f"{divided(connection, f'({ms} - {layout.epoch})', layout.tick_ms)} * {capacity}"
    own_slot = (
        f"{divided(connection, key, time_unit)} * {capacity} "
        f"+ {divided(connection, key, sequence_unit)} %% {capacity}"
    )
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
