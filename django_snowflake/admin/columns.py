"""Stand-ins for the ID columns, which the admin would format as numbers: 1,541,815,…"""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from django.db import models
from django.utils.text import capfirst

from ..orm.base import IdField
from ..orm.paths import field_at, id_field_at


@dataclass(frozen=True)
class ExactColumn:
    model: type[models.Model]
    path: str
    empty: str

    do_not_call_in_templates = True

    def __call__(self, instance: models.Model) -> str:
        field = field_at(self.model, self.path)
        own = isinstance(field, IdField) and "__" not in self.path
        if instance._state.adding and (not own or field.auto):
            return self.empty  # The instance behind a blank form is never saved.
        value: object = instance
        for name in self.path.split("__"):
            value = getattr(value, name, None)
        return self.empty if value is None else str(value)

    def __str__(self) -> str:
        return self.path

    @property
    def __name__(self) -> str:
        return self.path

    @property
    def admin_order_field(self) -> str:
        return self.path

    @property
    def short_description(self) -> object:
        field = field_at(self.model, self.path)
        if isinstance(field, IdField) and "__" not in self.path:
            return field.verbose_name
        return capfirst(" ".join(self.path.replace("_", " ").split()))


def exact(model_admin: Any, names: Any, keep: Container[object] = ()) -> Any:
    """Replace each name that reads an ID, other than those in `keep`, in a nested sequence."""
    if isinstance(names, list | tuple):
        return [exact(model_admin, name, keep) for name in names]
    if isinstance(names, str) and names not in keep and id_field_at(model_admin.model, names):
        return ExactColumn(model_admin.model, names, model_admin.get_empty_value_display())
    return names
