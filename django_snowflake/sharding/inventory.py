"""Where sharded rows really are. These queries bypass routing and the databases' records."""

from collections import Counter
from collections.abc import Iterator

from django.apps import apps
from django.db import connections, models, transaction

from .. import conf
from ..core.errors import ShardError, SnowflakeError
from ..orm.paths import id_field
from ..postgres.maintenance import require_every_row
from .keys import (
    databases,
    is_sharded,
    is_sharded_id,
    shard_in,
    shard_map,
    sharded_id,
    shards_of,
)
from .operations import OneShardFunction
from .record import as_text, read_record, require, verify


def sharded_models() -> list[type[models.Model]]:
    """Return one model for each sharded table."""
    everything = apps.get_models(include_auto_created=True)
    return [model for model in everything if is_sharded(model) and not model._meta.proxy]


def shard_sql(model: type[models.Model], alias: str, row: str = "") -> str:
    """Return SQL for the shard of a table's row."""
    options, bits = model._meta, conf.get().bits
    key = next(f for f in (options.pk, *options.local_fields) if is_sharded_id(id_field(f)))
    column = connections[alias].ops.quote_name(str(key.column))
    return f"(({row}{column} >> {bits.shift['shard']}) & {bits.size['shard'] - 1})"


def missing_tables(alias: str) -> list[type[models.Model]]:
    tables = connections[alias].introspection.table_names()
    return [model for model in sharded_models() if model._meta.db_table not in tables]


def _require_tables(alias: str) -> None:
    if missing := missing_tables(alias):
        raise ShardError(
            f"The database {alias!r} lacks the table {missing[0]._meta.db_table}. Run "
            f"`manage.py migrate --database {alias}`."
        )


def check_usable(alias: str) -> None:
    """Raise unless each of a database's shards could take a row. No row is read."""
    _require_tables(alias)
    require(alias, None)
    connection = connections[alias]
    quote = connection.ops.quote_name
    with transaction.atomic(alias), connection.cursor() as cursor:
        for model in sharded_models():
            table, fields = quote(model._meta.db_table), model._meta.local_concrete_fields
            names = ", ".join(quote(str(field.column)) for field in fields if not field.generated)
            # This adds no row, but a read-only database or role refuses it.
            cursor.execute(f"INSERT INTO {table} ({names}) SELECT {names} FROM {table} WHERE 1 = 0")
        transaction.set_rollback(True, alias)
    if conf.get().layout.worker_bits or connection.vendor != "postgresql":
        return
    if bare := [n for n in shards_of(alias) if not OneShardFunction(n).is_installed(connection)]:
        raise ShardError(
            f"The database {alias!r} lacks the ID functions of the shards {as_text(bare)}. Add a "
            "migration with CreateShardFunctions(), and run "
            f"`manage.py migrate --database {alias}`."
        )


def rows_by_shard(alias: str) -> Iterator[tuple[type[models.Model], dict[int, int]]]:
    _require_tables(alias)
    connection = connections[alias]
    for model in sharded_models():
        table = connection.ops.quote_name(model._meta.db_table)
        require_every_row(connection, table)
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {shard_sql(model, alias)}, COUNT(*) FROM {table} GROUP BY 1")
            yield model, dict(cursor.fetchall())


def audit() -> Iterator[str]:
    """Describe each way in which rows are not where the settings would look for them."""
    for alias in databases():
        try:
            for model, counts in rows_by_shard(alias):
                label = model._meta.label
                if strays := {n: rows for n, rows in counts.items() if n not in shards_of(alias)}:
                    yield (
                        f"{alias} has {sum(strays.values()):,} rows of {label} that belong "
                        f"elsewhere, of the shards {as_text(strays)}."
                    )
                if wrong := _rows_under_another_key(model, alias):
                    yield (
                        f"{alias} has {wrong:,} rows of {label} whose shard key names another "
                        f"shard than their ID does. Is {len(shard_map())} the right number?"
                    )
            verify(alias, read_record(alias), shards_of(alias), exactly=True)
        except SnowflakeError as error:
            yield str(error)


def _rows_under_another_key(model: type[models.Model], alias: str) -> int:
    key = sharded_id(model)
    if key is None or key.model is not model:
        return 0
    rows: models.QuerySet[models.Model] = models.QuerySet(model, using=alias).order_by()
    groups = rows.values_list(key.key_field.attname, f"{key.name}__shard").annotate(
        models.Count("pk")
    )
    return sum(
        n for value, shard, n in groups.iterator() if shard_in(key.key_field, value) != shard
    )


def total_rows(alias: str) -> Counter[int]:
    return sum((Counter(counts) for _, counts in rows_by_shard(alias)), Counter())
