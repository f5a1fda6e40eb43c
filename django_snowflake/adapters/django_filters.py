"""django-filter takes an ID as a decimal number unless told otherwise."""

import sys
from typing import Any

import django_filters
from django_filters.filterset import FILTER_FOR_DBFIELD_DEFAULTS

from ..forms import SnowflakeIdField
from ..orm.fields import IdField
from ..orm.paths import field_at
from ..public.paths import PublicField, public_at

__all__ = ["SnowflakeIdFilter"]


class SnowflakeIdFilter(django_filters.Filter):
    """Takes an ID exactly. Filter sets use it for ID fields unasked."""

    field_class = SnowflakeIdField
    field_name: str
    method: Any
    model: Any

    @property
    def public(self) -> PublicField | None:
        return public_at(getattr(self, "model", None), self.field_name)

    @property
    def field(self) -> Any:
        field = super().field
        if public := self.public:
            field._read = public.decode_pasted
            if self.method and field_at(self.model, self.field_name) is public:
                # A method gets the name too, and a lookup by that name takes text and no key.
                field._read = lambda text: public.encode(public.decode_pasted(text))
            field.widget.attrs.pop("inputmode", None)
        return field

    def filter(self, qs: Any, value: object) -> Any:
        if isinstance(field_at(qs.model, self.field_name), PublicField):  # The value is a key now.
            self.field_name = "__".join([*self.field_name.split("__")[:-1], "pk"])
        return super().filter(qs, value)


def install_filter() -> None:
    entries: dict[type, Any] = {
        kind: {"filter_class": SnowflakeIdFilter} for kind in (IdField, PublicField)
    }
    FILTER_FOR_DBFIELD_DEFAULTS.update(entries)
    # The module for DRF copies that table when it is imported.
    if for_drf := sys.modules.get("django_filters.rest_framework.filterset"):
        for_drf.FILTER_FOR_DBFIELD_DEFAULTS.update(entries)
