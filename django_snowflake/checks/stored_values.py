"""Finding a 32-bit field whose column holds larger values, as after a project has left WIDEN."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from django.apps import apps
from django.core.checks import CheckMessage
from django.db import DatabaseError, connections, models, router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from ..orm.fields import AnyField
from ..orm.paths import source_field
from .summary import summary

_IN_OWN_SCHEMA = {"postgresql": "= ANY(current_schemas(false))", "mysql": "= DATABASE()"}


def check_stored_values(databases: Sequence[str]) -> list[CheckMessage]:
    return summary(
        "django_snowflake.E016",
        "These fields have at most 32 bits, but their columns hold larger values, whose rows "
        "Django would not find",
        (field for alias in databases for field in _overflowed(connections[alias])),
        "If the model is yours, make the field a BigIntegerField or a BigAutoField. Otherwise name "
        'it in SNOWFLAKE["WIDEN"], or widen it as "Go back to Django\'s keys" in the manual shows.',
    )


def _overflowed(connection: BaseDatabaseWrapper) -> Iterator[AnyField]:
    """Read rows only where the catalogue shows a column that is wider than its field."""
    wide, quote = _bigint_columns(connection), connection.ops.quote_name
    for model in apps.get_models(include_auto_created=True) if wide else ():
        if not (model._meta.managed and router.allow_migrate_model(connection.alias, model)):
            continue
        for field in model._meta.local_concrete_fields:
            source, table, column = source_field(field), model._meta.db_table, str(field.column)
            if (table, column) not in wide or not isinstance(source, models.IntegerField):
                continue
            if not isinstance(source, models.BigIntegerField):
                highest = connection.ops.integer_field_range(source.get_internal_type())[1]
                query = f"SELECT 1 FROM {quote(table)} WHERE {quote(column)} > {highest} LIMIT 1"
                if _read(connection, query):
                    yield field


def _bigint_columns(connection: BaseDatabaseWrapper) -> set[tuple[object, ...]]:
    if connection.vendor not in _IN_OWN_SCHEMA:  # On SQLite every integer field has 64 bits.
        return set()
    return _read(
        connection,
        "SELECT table_name, column_name FROM information_schema.columns "
        f"WHERE data_type = 'bigint' AND table_schema {_IN_OWN_SCHEMA[connection.vendor]}",
    )


def _read(connection: BaseDatabaseWrapper, query: str) -> set[tuple[object, ...]]:
    # A role that may not read something, or not for so long, is no reason to stop a deploy.
    with (
        suppress(DatabaseError),
        transaction.atomic(connection.alias),
        connection.cursor() as cursor,
    ):
        cursor.execute(query)
        return set(cursor.fetchall())
    return set()
