import time
from typing import Any

from django.db import transaction
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.operations.base import OperationCategory

from ..core.errors import SnowflakeError
from ..orm.fields import IdField
from ..orm.migrate import DatabaseOperation, report_progress
from ..postgres.maintenance import require_every_row

PROGRESS_SECONDS = 2


class FillIds(DatabaseOperation):
    """Gives each row whose ID column is NULL an ID of its own, in the order of the primary key.

    In a migration with atomic = False each batch is committed, so a run that was cut short
    carries on where it stopped. In reverse the IDs stay, since they may have been given out.
    """

    category = OperationCategory.PYTHON
    reduces_to_sql = False
    elidable = True

    def __init__(self, model_name: str, name: str, *, batch_size: int = 1000) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}.")
        self.model_name = model_name
        self.name = name
        self.batch_size = batch_size

    def describe(self) -> str:
        return f"Fill {self.model_name}.{self.name} with new IDs"

    def forwards(self, app_label: str, editor: BaseDatabaseSchemaEditor, state: Any) -> None:
        connection, quote = editor.connection, editor.quote_name
        field = state.apps.get_model(app_label, self.model_name)._meta.get_field(self.name)
        model, keys = field.model, field.model._meta.pk_fields
        if not (isinstance(field, IdField) and field.early):
            raise SnowflakeError(
                f"{field} issues no IDs. Name a SnowflakeField or TicketField that does."
            )
        if not self.allow_migrate_model(connection.alias, model):
            return
        require_every_row(connection, quote(model._meta.db_table))
        # Both statements filter by the key alone. Until the new column has statistics, PostgreSQL
        # would serve a test for NULL from that column's index, and read all of it for each row.
        rows = model._base_manager.using(connection.alias).order_by(*(k.attname for k in keys))
        # With a composite "pk" among these, Django would order by the wrong columns.
        listed = rows.values_list(self.name, *(key.attname for key in keys))
        column = quote(str(field.column))
        same_key = " AND ".join(f"{quote(str(key.column))} = %s" for key in keys)
        update = (
            f"UPDATE {quote(model._meta.db_table)} SET {column} = COALESCE({column}, %s) "
            f"WHERE {same_key}"
        )
        total, done, told_at = rows.filter(**{self.name: None}).count(), 0, float("-inf")
        batch = list(listed[: self.batch_size]) if total else []
        while batch:
            values = [
                (
                    field.default(),
                    *(k.get_db_prep_value(v, connection) for k, v in zip(keys, parts, strict=True)),
                )
                for value, *parts in batch
                if value is None
            ]
            with transaction.atomic(connection.alias), connection.cursor() as cursor:
                cursor.executemany(update, values)
            done += len(values)
            last = batch[-1][1:] if model._meta.is_composite_pk else batch[-1][1]
            batch = list(listed.filter(pk__gt=last)[: self.batch_size])
            if not batch or time.monotonic() > told_at + PROGRESS_SECONDS:
                told_at = time.monotonic()
                report_progress(f"{field}: {done:,} of {total:,} rows filled")
