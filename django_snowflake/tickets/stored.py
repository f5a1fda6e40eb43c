"""The highest values already in the tables that a sequence fills."""

from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

from django import db
from django.apps import apps
from django.db.backends.base.base import BaseDatabaseWrapper

from ..core.errors import WorkerUnavailable, one_line
from ..db.connections import on_event_loop
from ..orm.fields import AnyField, IdField
from ..orm.paths import column_names, id_field


def fields_by_sequence() -> defaultdict[str, list[IdField]]:
    found: defaultdict[str, list[IdField]] = defaultdict(list)
    for model in apps.get_models() if apps.models_ready else ():
        for field in model._meta.local_fields:
            if isinstance(field, IdField) and (name := getattr(field, "sequence", None)):
                found[name].append(field)
    return found


def highest(fields: Iterable[IdField]) -> int:
    """Read on the caller's connections, which alone see a migration or an import under way."""
    if on_event_loop():
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(highest, fields).result()
            finally:
                thread.submit(db.connections.close_all)
    found = 0
    for field in fields:
        try:
            found = max([found, *(_highest_in(each, field) for each in _databases(field))])
        except db.Error as error:
            raise WorkerUnavailable(
                f"The highest value of {field} could not be read ({one_line(error)})"
                ", and its tickets start above that. Check that its database can be reached."
            ) from error
    return found


def highest_under_test(fields: Iterable[IdField]) -> int:
    """Do as highest(), in a test that may forbid queries."""
    found = 0
    for field in () if on_event_loop() else fields:
        for connection in _databases(field):
            with suppress(AssertionError, RuntimeError):  # Django's and pytest-django's.
                found = max(found, _highest_in(connection, field))
    return found


def _databases(field: IdField) -> list[BaseDatabaseWrapper]:
    key = id_field(field.model._meta.pk) or field
    return [db.connections[alias] for alias in key.databases(field.model)]


def _highest_in(connection: BaseDatabaseWrapper, field: AnyField) -> int:
    """Read the highest value in SQL, since a queryset might be answered from a cache."""
    column, table = map(connection.ops.quote_name, (str(field.column), field.model._meta.db_table))
    # On PostgreSQL a failed query would end the caller's transaction.
    guarded = connection.vendor == "postgresql" and connection.in_atomic_block
    savepoint = db.transaction.atomic(connection.alias) if guarded else nullcontext()
    # The query is kept from assertNumQueries, which would count it in only one test of a run.
    logging, connection.force_debug_cursor = connection.force_debug_cursor, False
    try:
        with savepoint, connection.cursor() as cursor:
            cursor.execute(f"SELECT MAX({table}.{column}) FROM {table}")
            return cursor.fetchone()[0] or 0
    except db.DatabaseError:
        if connection.connection is None or _column_exists(connection, field):
            raise
        return 0  # A migration has yet to add it.
    finally:
        connection.force_debug_cursor = logging


def _column_exists(connection: BaseDatabaseWrapper, field: AnyField) -> bool:
    table = field.model._meta.db_table
    # Introspection does not look into other schemas.
    return "." in table or '"' in table or field.column in column_names(connection, table)
