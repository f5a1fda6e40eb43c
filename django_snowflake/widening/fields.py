"""Giving 64 bits to the fields that SNOWFLAKE["WIDEN"] names, with no migration file.

This also happens to the models that migrations build. So a new table is created wide, and a later
migration of the package neither narrows the column nor misses a row with a large value.
"""

from copy import copy
from typing import Any, cast

from django.core.management.base import CommandError
from django.db import DatabaseError, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper

from .. import conf
from ..core.errors import one_line
from ..orm.fields import AnyField
from ..orm.paths import can_hide_rows, is_narrow, label_of

SMALL_TABLE = 10_000  # `migrate` widens a table with fewer rows, which locks it only for a moment.


class Widened:
    """Mixed into a field. To migrations it still describes itself as it was declared."""

    declared_class: type[AnyField]

    def deconstruct(self) -> Any:
        return _as_class(self, self.declared_class).deconstruct()

    def clone(self) -> Any:
        return _as_class(self, self.declared_class).clone()


def _as_class(field: Any, kind: type[AnyField]) -> AnyField:
    field = copy(field)
    field.__class__ = kind
    return cast("AnyField", field)


def _narrow_and_wide(field: AnyField) -> tuple[type[AnyField], type[AnyField]]:
    if field.get_internal_type().startswith("Positive"):
        return models.PositiveIntegerField, models.PositiveBigIntegerField
    return models.IntegerField, models.BigIntegerField


def is_listed(field: AnyField) -> bool:
    return label_of(field) in conf.read()[0].widen and can_widen(field)


def can_widen(field: object) -> bool:
    return isinstance(field, models.IntegerField) and not isinstance(field, models.AutoField)


def widen_fields(sender: type[models.Model], **kwargs: object) -> None:
    """Widen the named fields of a model, as soon as its class has been made."""
    for field in sender._meta.local_fields:
        if is_listed(field) and is_narrow(field):
            declared, wide = type(field), _narrow_and_wide(field)[1]
            bases = (Widened, wide, declared)
            field.__class__ = type(wide.__name__, bases, {"declared_class": declared})
            vars(field).pop("validators", None)  # They have the range of the narrow column.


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


def widen_column(field: AnyField, connection: BaseDatabaseWrapper) -> None:
    narrow, wide = (_as_class(field, kind) for kind in _narrow_and_wide(field))
    try:
        with connection.schema_editor() as editor:
            editor.alter_field(field.model, narrow, wide)
    except DatabaseError as error:
        raise CommandError(
            f"{field} could not be widened ({one_line(error)}). Fix that, and run migrate again."
        ) from error
