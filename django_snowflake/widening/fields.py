"""Giving 64 bits to the fields that SNOWFLAKE["WIDEN"] names, with no migration file.

This also happens to the models that migrations build. So a new table is created wide, and a later
migration of the package neither narrows the column nor misses a row with a large value.
"""

from copy import copy
from typing import Any, cast

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

from .. import conf
from ..orm.fields import AnyField
from ..orm.paths import is_narrow, label_of

SMALL_TABLE = 10_000  # `migrate` widens a table with fewer rows, which locks it only for a moment.


class Widened:
    """Mixed into a field. To migrations it still describes itself as it was declared."""

    declared_class: type[AnyField]

    def as_class(self, kind: type[AnyField]) -> AnyField:
        field: Any = copy(self)
        field.__class__ = kind
        return cast("AnyField", field)

    def deconstruct(self) -> Any:
        return self.as_class(self.declared_class).deconstruct()

    def clone(self) -> Any:
        return self.as_class(self.declared_class).clone()


def _widened_class(declared: type[AnyField]) -> type:
    is_positive = issubclass(
        declared, models.PositiveIntegerField | models.PositiveSmallIntegerField
    )
    wide = models.PositiveBigIntegerField if is_positive else models.BigIntegerField
    return type(wide.__name__, (Widened, wide, declared), {"declared_class": declared})


def can_widen(field: object) -> bool:
    return isinstance(field, models.IntegerField) and not isinstance(field, models.AutoField)


def widen_fields(sender: type[models.Model], **kwargs: object) -> None:
    """Widen the named fields of a model, as soon as its class has been made."""
    for field in sender._meta.local_fields:
        if label_of(field) in conf.read()[0].widen and can_widen(field) and is_narrow(field):
            field.__class__ = _widened_class(type(field))
            vars(field).pop("validators", None)  # They have the range of the narrow column.


def is_small(field: AnyField, alias: str) -> bool:
    return not models.QuerySet(field.model, using=alias).order_by()[SMALL_TABLE - 1 :].exists()


def widen_column(field: Widened, connection: BaseDatabaseWrapper) -> None:
    wide = field.as_class(type(field).__bases__[1])
    with connection.schema_editor() as editor:
        editor.alter_field(wide.model, field.as_class(field.declared_class), wide)
