"""The database returns a bare key, and the type of its column decides which prefix it gets."""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import FieldError
from django.db.models import Value
from django.db.models.expressions import BaseExpression
from django.db.models.sql import Query
from django.db.models.sql.compiler import SQLCompiler

from ..core.wrapping import wrap
from ..orm.public import PublicField

Stock = Callable[..., object]


def install() -> None:
    wrap(BaseExpression, "_resolve_output_field", _resolve_output_field)
    wrap(SQLCompiler, "_get_combinator_part_sql", _combined_part)
    stock = vars(Query)["output_field"].fget

    def output_field(query: Query) -> object:
        # Django gives a subquery the type of the column that it reads, which is the key's.
        public = _public(query.select[0]) if len(query.select) == 1 else None
        return public or stock(query)

    Query.output_field = property(output_field)  # type: ignore[assignment]


def _public(expression: object) -> PublicField | None:
    field = getattr(expression, "_output_field_or_none", None)
    return field if isinstance(field, PublicField) else None


def _refuse_mixed(first: object, other: object) -> None:
    kinds = [
        f"public IDs of the kind {field.prefix!r}"
        if isinstance(field, PublicField)
        else "other values"
        for field in (first, other)
    ]
    if kinds[0] != kinds[1]:
        raise FieldError(
            f"One column cannot mix {kinds[0]} with {kinds[1]}, since the database returns bare "
            "keys. Give each kind its own column or its own query."
        )


def _resolve_output_field(stock: Stock, expression: Any) -> object:
    # Django compares only the classes of the sources, and then takes the first.
    if isinstance(first := stock(expression), PublicField):
        for source in expression.get_source_fields():
            if source is not None:
                _refuse_mixed(first, source)
    return first


def _combined_part(stock: Stock, whole: Any, part: Any) -> object:
    """Every row of a union is read with the types of its first query."""
    sql = stock(whole, part)
    for (first, *_), (other, *_) in zip(whole.select, part.select, strict=False):
        if not (isinstance(other, Value) and other.value is None):
            _refuse_mixed(_public(first), _public(other))
    return sql
