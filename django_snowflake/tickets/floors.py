"""The highest values already in the tables that a sequence fills."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import Any

from django import db
from django.apps import apps

from ..core.errors import WorkerUnavailable
from ..orm.base import IdField


def fields_by_sequence() -> defaultdict[str, list[Any]]:
    found = defaultdict(list)
    for model in apps.get_models() if apps.models_ready else ():
        for field in model._meta.local_fields:
            if isinstance(field, IdField) and (name := getattr(field, "sequence", None)):
                found[name].append(field)
    return found


def highest(fields: Iterable[Any]) -> int:
    """Read on the caller's connections, which alone see a migration or an import under way."""
    if _on_event_loop():
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(highest, fields).result()
            finally:
                thread.submit(db.connections.close_all)
    found = 0
    for field in fields:
        try:
            found = max([found, *(_highest_in(rows, field) for rows in _tables(field))])
        except db.Error as error:
            raise WorkerUnavailable(
                f"The highest value of {field} could not be read ({' '.join(str(error).split())})"
                ", and its tickets start above that. Check that its database can be reached."
            ) from error
    return found


def highest_under_test(fields: Iterable[Any]) -> int:
    """A test may have no right to the database, and may be counting its queries."""
    found = 0
    for field in () if _on_event_loop() else fields:
        for rows in _tables(field):
            connection = db.connections[rows.db]
            logging, connection.force_debug_cursor = connection.force_debug_cursor, False
            try:
                with suppress(AssertionError, RuntimeError):  # Django's and pytest-django's.
                    found = max(found, _highest_in(rows, field))
            finally:
                connection.force_debug_cursor = logging
    return found


def _tables(field: Any) -> list[Any]:
    rows = field.model._base_manager.all()
    if hasattr(rows, "per_database"):  # It is sharded.
        return list(rows.per_database())
    return [rows.using(db.router.db_for_write(field.model))]


def _highest_in(rows: Any, field: Any) -> int:
    connection = db.connections[rows.db]
    # On PostgreSQL a failed query would end the caller's transaction.
    guarded = connection.vendor == "postgresql" and connection.in_atomic_block
    try:
        with db.transaction.atomic(rows.db) if guarded else nullcontext():
            return rows.aggregate(highest=db.models.Max(field.name))["highest"] or 0
    except db.DatabaseError:
        if connection.connection is None or _column_exists(connection, field):
            raise
        return 0  # A migration has yet to add it.


def _column_exists(connection: Any, field: Any) -> bool:
    table, introspection = field.model._meta.db_table, connection.introspection
    if "." in table or '"' in table:  # Introspection does not look into other schemas.
        return True
    with connection.cursor() as cursor:
        return table in introspection.table_names(cursor, include_views=True) and any(
            column.name == field.column
            for column in introspection.get_table_description(cursor, table)
        )


def _on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
