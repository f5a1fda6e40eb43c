"""The table that pairs each old key with a backdated ID, and the SQL that works those out."""

from typing import Any

from django.db.backends.utils import truncate_name

from ..core.layout import Layout
from ..orm.timestamps import divided, unix_ms_sql

COLUMNS = "old_id BIGINT NOT NULL PRIMARY KEY, new_id BIGINT NOT NULL UNIQUE"


def map_table(model: Any) -> str:
    # Not by the database's own limit, so that the name is the same after a move to another.
    return truncate_name(f"{model._meta.db_table}_id_map".replace('"', ""), 63)


def fill_sql(
    connection: Any, model: Any, timestamp: Any, layout: Layout, below: int
) -> tuple[str, tuple[Any, ...]]:
    """Give each key under `below` the first free ID of the backdating worker from its time on.

    That worker's IDs are numbered in order as slots, and those in the table already are taken.
    Counting free slots only, the nth row in time order gets the later of its own time's first
    and the one after its predecessor's, which is n + max(first - n) over the rows up to it.
    """
    quote = connection.ops.quote_name
    table, key = quote(model._meta.db_table), quote(model._meta.pk.column)
    capacity, worker = layout._size("sequence"), layout._backdating_worker
    time_unit, sequence_unit = 1 << layout._shift("time"), 1 << layout._shift("sequence")
    fixed_bits = worker << layout._shift("worker")
    other_bits = time_unit - 1 - (capacity - 1) * sequence_unit

    ms, params = unix_ms_sql(connection, quote(timestamp.column))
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
                ROW_NUMBER() OVER (ORDER BY {quote(timestamp.column)}, {key}) AS n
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
