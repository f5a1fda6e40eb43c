"""Showing and searching ID columns, which the admin would treat as ordinary numbers."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.lookups import In
from django.db.models.sql.compiler import SQLCompiler
from django.utils.text import capfirst

from ..core.errors import InvalidId
from ..core.text import pasted_ids
from ..orm.columns import id_column
from ..orm.fields import IdField, Sql
from ..orm.paths import field_at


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
    column = id_column(model_admin.model, names) if isinstance(names, str) else None
    if column and column.gives == "key" and names not in keep:
        return ExactColumn(model_admin.model, names, model_admin.get_empty_value_display())
    return names


@IdField.register_lookup
class Pasted(models.Lookup):
    """Matches the IDs that a search term spells, if it spells any."""

    lookup_name = "pasted_id"
    prepare_rhs = False

    def as_sql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Sql:
        ids = []
        with suppress(InvalidId):
            ids = pasted_ids(str(self.rhs), base32=True)
        return compiler.compile(In(self.lhs, ids))  # An empty list matches nothing.


def id_search(model: type[models.Model], search_field: str) -> str | None:
    """Return the lookup to use in place of `search_field`, if that names an ID."""
    path = search_field.lstrip("=^").removesuffix("__exact").removesuffix("__iexact")
    column = id_column(model, path)
    if column is None or column.gives in ("rows", "any key"):
        return None
    return f"{column.lookup}__{Pasted.lookup_name}"


def is_by_id(search_field: str) -> bool:
    return search_field.endswith(f"__{Pasted.lookup_name}")
