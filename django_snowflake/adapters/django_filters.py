"""django-filter takes an ID as a decimal number unless told otherwise."""

import sys
from typing import Any

import django_filters
from django_filters.filterset import FILTER_FOR_DBFIELD_DEFAULTS

from ..forms import SnowflakeIdField
from ..orm.columns import Notation, id_column
from ..orm.fields import IdField

__all__ = ["SnowflakeIdFilter"]


class SnowflakeIdFilter(django_filters.Filter):
    """Takes an ID exactly. Filter sets use it for ID fields unasked."""

    field_class = SnowflakeIdField
    field_name: str
    method: Any
    model: Any

    @property
    def field(self) -> Any:
        field = super().field
        column = id_column(getattr(self, "model", None), self.field_name)
        if column and column.is_public:
            field._read = read = column.notation.decode_pasted
            if self.method:  # It gets the name too, and a lookup by that name may take text.
                field._read = lambda text: column.as_given(read(text))
            field.widget.attrs.pop("inputmode", None)
        return field

    def filter(self, qs: Any, value: object) -> Any:
        column = id_column(qs.model, self.field_name)
        if column and column.gives == "text":  # The value is a key now.
            self.field_name = "__".join([*self.field_name.split("__")[:-1], "pk"])
        return super().filter(qs, value)


def install() -> None:
    entries: dict[type, Any] = {
        kind: {"filter_class": SnowflakeIdFilter} for kind in (IdField, Notation)
    }
    FILTER_FOR_DBFIELD_DEFAULTS.update(entries)
    # The module for DRF copies that table when it is imported.
    if for_drf := sys.modules.get("django_filters.rest_framework.filterset"):
        for_drf.FILTER_FOR_DBFIELD_DEFAULTS.update(entries)
