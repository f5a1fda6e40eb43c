"""Admin search that compares IDs as numbers, so that the index serves it."""

from django.core.exceptions import EmptyResultSet
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.lookups import Exact
from django.db.models.sql.compiler import SQLCompiler

from ..core.errors import InvalidId
from ..core.text import pasted_id_or_base32
from ..orm.base import IdField, Sql
from ..orm.paths import field_at, path_to_id
from ..orm.public import PublicField


@IdField.register_lookup
class Pasted(models.Lookup):
    """Matches the ID that a search term spells, if it spells one."""

    lookup_name = "pasted_id"
    prepare_rhs = False

    def as_sql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Sql:
        try:
            return compiler.compile(Exact(self.lhs, pasted_id_or_base32(self.rhs)))
        except InvalidId:
            raise EmptyResultSet from None


def id_search(model: type[models.Model], search_field: str) -> str | None:
    """What to search by in place of `search_field`, if that names an ID."""
    path = search_field.lstrip("=^").removesuffix("__exact").removesuffix("__iexact")
    spelled_out = (
        path if isinstance(field_at(model, path), PublicField) else path_to_id(model, path)
    )
    return spelled_out and f"{spelled_out}__{Pasted.lookup_name}"
