"""Keeping raw keys out of a model's text, and its public ID out of what is written."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from ..core.errors import InvalidId
from ..orm.base import IdField
from ..orm.paths import key_chain
from ..orm.public import PublicField, public_at, public_names, without_public_ids

Original = Callable[..., object]


def has_public_key(row: models.Model) -> PublicField | None:
    return public_at(row, "pk")


def describe(original: Original, row: models.Model) -> str:
    public: Any = has_public_key(row)
    return f"{type(row).__name__} object ({public._of_key(row.pk)})"


def leads_to_public(link: Any) -> PublicField | None:
    return public_at(link.related_model, link.target_field.name)


def validate(original: Original, link: Any, value: object, *args: object, **kwargs: object) -> None:
    try:
        original(link, value, *args, **kwargs)
    except ValidationError as error:
        params, public = getattr(error, "params", None) or {}, leads_to_public(link)
        if public and isinstance(value, int):
            with suppress(InvalidId):  # A number that is too large is no row's key.
                params |= dict.fromkeys(params.keys() & {"pk", "value"}, public.encode(value))
        raise


def has_public_id(queryset: Any) -> bool:
    return bool(queryset.model and public_names(queryset.model))


def bulk_update(
    original: Original,
    queryset: Any,
    objs: object,
    fields: Iterable[str],
    *args: Any,
    **kwargs: Any,
) -> object:
    return original(queryset, objs, without_public_ids(fields, queryset.model), *args, **kwargs)


def initialize(
    public: PublicField, original: Original, row: models.Model, /, *args: object, **kwargs: Any
) -> object:
    """Give a new instance the primary key that is inside the public ID it was asked to have."""
    if not (text := kwargs.pop(public.name, None)):
        return original(row, *args, **kwargs)
    key, chain = public.decode(text), key_chain(row)
    names = {"pk", *(field.name for field in chain), *(field.attname for field in chain)}
    kwargs = {name: v for name, v in kwargs.items() if not (name in names and v is None)}
    if args or names & kwargs.keys():
        original(row, *args, **kwargs)
        given = (getattr(row, field.attname) for field in chain)
        if chain[-1].to_python(next((v for v in given if v is not None), None)) != key:
            raise ValueError(
                f"This {type(row).__name__} was given a primary key and a {public.name} that "
                "belongs to another. Give only one of the two."
            )
        return None
    original(row, **kwargs, **{chain[-1].attname: key})
    if isinstance(chain[-1], IdField):
        # Then save() inserts. If the values were copied from a stored row, it cannot overwrite it.
        chain[-1].mark_drawn(row, key)
    return None


def save(original: Original, row: models.Model, /, *args: object, **kwargs: Any) -> object:
    names = kwargs.get("update_fields") or ()
    # The model's own save() comes next, and may count on the caller's kind of collection.
    if isinstance(names, Iterator) or public_names(row).intersection(names):
        kwargs["update_fields"] = without_public_ids(names, row)
    return original(row, *args, **kwargs)
