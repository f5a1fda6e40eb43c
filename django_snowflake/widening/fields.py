"""Giving 64 bits to the fields that SNOWFLAKE["WIDEN"] names, with no migration file.

This also happens to the models that migrations build. So a new table is created wide, and a later
migration of the package neither narrows the column nor misses a row with a large value.
"""

from copy import copy
from typing import Any, cast

from django.db import models

from ..orm.fields import AnyField
from ..orm.paths import label_of
from ..orm.widths import copies, is_listed, is_narrow


class Widened:
    """Mixed into a field. To migrations it still describes itself as it was declared."""

    declared_class: type[AnyField]

    def deconstruct(self) -> Any:
        return as_class(self, self.declared_class).deconstruct()

    def clone(self) -> Any:
        return as_class(self, self.declared_class).clone()


def as_class(field: Any, kind: type[AnyField]) -> AnyField:
    field = copy(field)
    field.__class__ = kind
    return cast("AnyField", field)


def narrow_and_wide(field: AnyField) -> tuple[type[AnyField], type[AnyField]]:
    if field.get_internal_type().startswith("Positive"):
        return models.PositiveIntegerField, models.PositiveBigIntegerField
    return models.IntegerField, models.BigIntegerField


def widen_fields(sender: type[models.Model], **kwargs: object) -> None:
    """Widen the named fields of a model, as soon as its class has been made."""
    for field in sender._meta.local_fields:
        if isinstance(field, Widened):  # A copy, whose column has to hold the same values.
            copies.add(label_of(field))
        elif is_listed(field) and is_narrow(field):
            declared, wide = type(field), narrow_and_wide(field)[1]
            bases = (Widened, wide, declared)
            field.__class__ = type(wide.__name__, bases, {"declared_class": declared})
            vars(field).pop("validators", None)  # They have the range of the narrow column.
