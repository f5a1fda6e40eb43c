"""Public IDs in queries. The database knows only the key, so they are translated both ways."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import Any, cast

from django.core.exceptions import FieldError
from django.db import models
from django.db.models import Lookup, Model, lookups
from django.db.models.expressions import Col

from ..core.errors import InvalidId
from ..core.text import MAX_PASTED
from ..orm.fields import AnyField, Sql
from .codec import find_public_ids
from .notation import PublicField, public_at


def _among(column: Any, texts: Iterable[object]) -> Lookup:
    if not isinstance(column, Col):
        raise TypeError("A public ID cannot be compared through an expression. Compare pk.")
    keys, field = [], cast("PublicField", column.output_field)
    for text in _plain(texts):
        if isinstance(text, Model):
            keys.append(_key_of(text, field))
        else:
            with suppress(InvalidId):
                keys.append(field.decode(_plain(text)))
    key = getattr(column.target, "key", column.target)
    return lookups.In(Col(column.alias, key), keys)  # An empty list matches nothing.


def _key_of(row: Model, field: Any) -> object:
    if getattr(public_at(row, "pk"), "prefix", None) != field.prefix or row.pk is None:
        raise ValueError(
            f"{field} cannot be compared with this {type(row).__name__}. Give a public ID, or a "
            f"saved {field.model.__name__}."
        )
    return row.pk


def _plain(value: Any) -> Any:
    if hasattr(value, "resolve_expression"):
        raise TypeError(
            "The database cannot read a public ID, so it cannot compare one with an expression "
            "or a subquery. Compare pk, or fetch the values first with list()."
        )
    return value


class Exact(Lookup):
    lookup_name = "exact"

    def __new__(cls, lhs: Any, rhs: object) -> Any:
        # Django takes None, and nothing else, as a request for IS NULL.
        return lookups.Exact(lhs, None) if rhs is None else _among(lhs, [rhs])


class In(Lookup):
    lookup_name = "in"

    def __new__(cls, lhs: Any, rhs: Iterable[object]) -> Any:
        return _among(lhs, rhs)


class Pasted(Lookup):
    """Matches a whole public ID as people paste it. No part of one can be searched for."""

    lookup_name = "pasted_id"

    def __new__(cls, lhs: Any, rhs: object) -> Any:
        return _among(lhs, find_public_ids(str(rhs)[:MAX_PASTED]))


# Django's admin searches with the last three, by a name that is bare or follows "=" or "^".
LOOKUPS = {"exact": Exact, "in": In, "isnull": lookups.IsNull} | dict.fromkeys(
    ("pasted_id", "icontains", "iexact", "istartswith"), Pasted
)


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
    """Make a class for each prefix, since Django refuses to mix classes in an expression."""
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
    """Refuse a union that mixes prefixes, since its rows are read with the first query's types."""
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
