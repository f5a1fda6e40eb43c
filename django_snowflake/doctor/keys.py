"""What only the rows and the real columns can tell about a database's keys."""

from collections.abc import Iterator

from django.apps import apps
from django.db import connections, models, router
from django.db.backends.base.base import BaseDatabaseWrapper

from ..checks.columns import column_kinds, column_name
from ..core.text import MAX_SAFE_INTEGER
from ..fields import snowflake_key
from ..middleware import has_json_middleware
from ..orm.fields import IdField

# The highest value of a column, by the field that Django's introspection takes it for.
_LIMITS = {"SmallAutoField": 2**15 - 1, "SmallIntegerField": 2**15 - 1}
_LIMITS |= {"AutoField": 2**31 - 1, "IntegerField": 2**31 - 1}


def problems(alias: str) -> Iterator[str]:
    connection = connections[alias]
    tables, rounded = set(connection.introspection.table_names()), []
    for model in apps.get_models(include_auto_created=True):
        options, key = model._meta, model._meta.pk
        if options.proxy or options.db_table not in tables:
            continue
        kinds = column_kinds(connection, options.db_table) if options.managed else {}
        for field in options.local_concrete_fields:
            kind = kinds.get(str(field.column), "BigIntegerField")
            if isinstance(field, IdField) and not kind.endswith(("IntegerField", "AutoField")):
                yield (
                    f"The column {column_name(field)} in {alias!r} is a {kind}, which cannot hold "
                    "the IDs of its field. Give the model its old field back."
                )
        if not (isinstance(key, models.AutoField) and key.column in kinds):
            continue
        if not router.allow_migrate_model(alias, model):
            continue
        highest = models.QuerySet(model, using=alias).aggregate(n=models.Max("pk"))["n"] or 0
        limit = _LIMITS.get(kinds[str(key.column)], 2**63 - 1)
        reached, limit = _counter(connection, model, highest, limit)
        if connection.vendor != "sqlite" and limit < 2**32 and reached > limit // 2:
            yield (
                f"The counter of {column_name(key)} in {alias!r} has reached {reached:,} of "
                f"{limit:,}. Widen it to a BigAutoField before it runs out; on PostgreSQL, with "
                f"`manage.py snowflake widen {options.label}`."
            )
        if highest > MAX_SAFE_INTEGER and not snowflake_key(model):
            rounded.append(options.db_table)
    if rounded and not has_json_middleware():
        yield (
            f"These tables in {alias!r} still hold keys that JavaScript would round: "
            f"{', '.join(rounded)}. Go on sending them as strings, as SnowflakeJSONMiddleware does."
        )


def _counter(
    connection: BaseDatabaseWrapper, model: type[models.Model], highest: int, limit: int
) -> tuple[int, int]:
    """Return a counter's value and its limit. Failed inserts take it past the highest key."""
    table = model._meta.db_table
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(
                "SELECT CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE') THEN "
                "pg_sequence_last_value(seqrelid) END, seqmax FROM pg_sequence "
                "WHERE seqrelid = pg_get_serial_sequence(%s, %s)::regclass",
                [connection.ops.quote_name(table), model._meta.pk.column],
            )
        elif connection.vendor == "mysql":
            cursor.execute(
                "SET @fresh = 1 /*!80003 , SESSION information_schema_stats_expiry = 0 */"
            )
            cursor.execute(
                "SELECT auto_increment - 1, NULL FROM information_schema.tables "
                "WHERE table_schema = DATABASE() AND table_name = %s",
                [table],
            )
        else:
            return highest, limit
        reached, end = cursor.fetchone() or (None, None)
    return reached or highest, min(limit, end or limit)
