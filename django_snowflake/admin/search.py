"""Admin search that compares IDs as numbers, so that the index serves it."""

from contextlib import suppress

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.lookups import In
from django.db.models.sql.compiler import SQLCompiler

from ..core.errors import InvalidId
from ..core.text import pasted_id_or_base32, pasted_list
from ..orm.base import IdField, Sql
from ..orm.paths import field_at, path_to_id
from ..orm.public import PublicField


@IdField.register_lookup
class Pasted(models.Lookup):
    """Matches the IDs that a search term spells, if it spells any."""

    lookup_name = "pasted_id"
    prepare_rhs = False

    def as_sql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Sql:
        ids = []
        for text in pasted_list(str(self.rhs)) or [self.rhs]:
            with suppress(InvalidId):
                ids.append(pasted_id_or_base32(text))
        return compiler.compile(In(self.lhs, ids))  # An empty list matches nothing.


def id_search(model: type[models.Model], search_field: str) -> str | None:
    """What to search by in place of `search_field`, if that names an ID."""
    path = search_field.lstrip("=^").removesuffix("__exact").removesuffix("__iexact")
    spelled_out = (
        path if isinstance(field_at(model, path), PublicField) else path_to_id(model, path)
    )
    return spelled_out and f"{spelled_out}__{Pasted.lookup_name}"
