"""The database returns a bare key, and the type of its column decides which prefix it gets."""

from collections.abc import Callable, Iterator
from functools import cache
from operator import attrgetter
from typing import Any

from django.core.exceptions import FieldError
from django.db import models
from django.db.models.expressions import Col

from ..orm.base import AnyField, Sql
from ..orm.public import PublicField
from .lookups import LOOKUPS


class KeyAsPublicId(PublicField):
    """What a query sees of a public ID: the key's column, read with a prefix."""

    def __init__(self, public: PublicField, key: AnyField) -> None:
        super().__init__()
        self.public, self.key, self.prefix = public, key, public.prefix
        self.model, self.name, self.attname = public.model, public.name, public.name
        self.column, self.creation_counter = key.column, public.creation_counter

    def decode(self, text: object) -> int:
        return self.public.decode(text)

    def from_db_value(self, value: int | None, *context: object) -> str | None:
        return None if value is None else self.public.encode(value)

    @classmethod
    def get_lookups(cls) -> Any:
        return LOOKUPS

    def __reduce__(self) -> Any:
        return attrgetter("in_queries"), (self.public,)


@cache
def type_for(prefix: str) -> type[KeyAsPublicId]:
    """Each prefix has a class of its own, since Django refuses to mix classes in an expression."""
    return type(f"PublicIdField({prefix!r})", (KeyAsPublicId,), {})


class PublicCol(Col):
    def as_sql(self, compiler: Any, connection: Any) -> Sql:
        for selected in compiler.query.annotation_select.values():
            if function := next(self._writing_it_as_text(selected), None):
                raise FieldError(
                    f"{type(function).__name__} would show the raw key in place of "
                    f"{self.target.name}, which the database cannot make. Select it with values(), "
                    "and build the text in Python."
                )
        return super().as_sql(compiler, connection)

    def _writing_it_as_text(self, expression: Any) -> Iterator[object]:
        for node in getattr(expression, "flatten", tuple)():
            is_text = isinstance(node, models.Func) and isinstance(
                getattr(node, "_output_field_or_none", None),
                models.CharField | models.TextField | models.JSONField,
            )
            for source in node.source_expressions if is_text and not _public(node) else ():
                if _public(source) and any(part is self for part in source.flatten()):
                    yield node


def _public(expression: object) -> PublicField | None:
    field = getattr(expression, "_output_field_or_none", None)
    return field if isinstance(field, PublicField) else None


def combines_public_ids(compiler: Any) -> bool:
    return any(
        _public(selected)
        for query in (compiler.query, *compiler.query.combined_queries)
        for selected in (*query.select, *query.annotation_select.values())
    )


def combined_part(
    original: Callable[..., object], whole: Any, part: Any, *args: Any, **kwargs: Any
) -> object:
    """Every row of a union is read with the types of its first query."""
    sql = original(whole, part, *args, **kwargs)
    for (first, *_), (other, *_) in zip(whole.select, part.select, strict=False):
        kinds = [
            f"public IDs of the kind {field.prefix!r}" if field else "other values"
            for field in (_public(first), _public(other))
        ]
        if kinds[0] != kinds[1] and not (isinstance(other, models.Value) and other.value is None):
            raise FieldError(
                f"One column cannot mix {kinds[0]} with {kinds[1]}, since the database returns "
                "bare keys. Give each kind its own column or its own query."
            )
    return sql
