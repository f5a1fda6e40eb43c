"""Which fields are too narrow for an ID, and which of them SNOWFLAKE["WIDEN"] covers."""

from django.db import connections, models

from .. import conf
from .fields import AnyField
from .paths import can_hide_rows, label_of

MAX_DIGITS = 19
SMALL_TABLE = 10_000  # `migrate` widens a table with fewer rows, which locks it only for a moment.

# The labels of the copies that other packages have made of listed fields, as for a history table.
copies: set[str] = set()


def is_narrow(field: AnyField) -> bool:
    if isinstance(field, models.IntegerField):
        return not isinstance(field, models.BigIntegerField)
    return isinstance(field, models.CharField) and (field.max_length or MAX_DIGITS) < MAX_DIGITS


def can_widen(field: object) -> bool:
    return isinstance(field, models.IntegerField) and not isinstance(field, models.AutoField)


def is_listed(field: AnyField) -> bool:
    return label_of(field) in (*conf.read()[0].widen, *copies) and can_widen(field)


def migrate_can_widen(field: AnyField, alias: str) -> bool:
    """Return True for a listed field of a small table, unless others could refer to it."""
    return (
        is_listed(field) and not field.unique and not may_have_rows(field.model, alias, SMALL_TABLE)
    )


def may_have_rows(model: type[models.Model], alias: str, count: int) -> bool:
    """Return True if a table has at least `count` rows, or a policy may be hiding them."""
    connection = connections[alias]
    if can_hide_rows(connection, connection.ops.quote_name(model._meta.db_table)):
        return True
    return models.QuerySet(model, using=alias).order_by()[count - 1 :].exists()
