"""Lookups that take public IDs. Each gives way to Django's own lookup on the bare key."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.db.models import Lookup, Model, lookups
from django.db.models.expressions import Col

from ..core.errors import InvalidId
from ..core.text import pasted_list
from ..orm.public import public_at


def _among(column: Any, texts: Iterable[object], decoder: str = "decode") -> Lookup:
    if not isinstance(column, Col):
        raise TypeError("A public ID cannot be compared through an expression. Compare pk.")
    keys, decode = [], getattr(column.output_field, decoder)
    for text in _plain(texts):
        if isinstance(text, Model):
            keys.append(_key_of(text, column.output_field))
        else:
            with suppress(InvalidId):
                keys.append(decode(_plain(text)))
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
        return _among(lhs, pasted_list(str(rhs)) or [rhs], "decode_pasted")


# Django's admin searches with the last three, by a name that is bare or follows "=" or "^".
LOOKUPS = {"exact": Exact, "in": In, "isnull": lookups.IsNull} | dict.fromkeys(
    ("pasted_id", "icontains", "iexact", "istartswith"), Pasted
)
