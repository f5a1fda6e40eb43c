"""The one answer to "what does this column hold?", for all that shows or takes IDs."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from django.apps import apps
from django.db import models

from ..core.text import ID_PATTERN, exact_id, pasted_id, pasted_ids
from .fields import IdField
from .paths import field_at, id_field, is_model, key_chain


class Notation:
    """How IDs are written as text, which is in digits. A model's public ID is a subclass."""

    is_public = False

    @property
    def pattern(self) -> str:
        return ID_PATTERN

    def encode(self, key: int) -> str:
        return str(key)

    def decode(self, text: object) -> int:
        """Read an ID as a program sends it, or raise InvalidId."""
        return exact_id(text)

    def decode_pasted(self, text: object) -> int:
        """Read the one ID in pasted text, such as a URL."""
        return pasted_id(text)

    def decode_any(self, text: str) -> int:
        """Do the same for an ID of any model, in any form."""
        return pasted_id(text, base32=True)

    def find(self, text: str) -> list[str]:
        """Return all the IDs in pasted text, as encode() writes them."""
        return list(map(str, pasted_ids(text, base32=True)))


DIGITS = Notation()

# What reading a path gives: an ID, its public text, one related row or several, or a generic
# relation's object ID.
Gives = Literal["key", "text", "row", "rows", "any key"]


@dataclass(frozen=True, slots=True, kw_only=True)
class IdColumn:
    field: Any  # The field that the path names.
    gives: Gives
    keys: tuple[IdField, ...]  # The field that issues the IDs. An object ID has several.
    notation: Notation
    lookup: str  # The path spelled out to a field that is no relation, as "pk" to "post_ptr__id".
    text_name: str  # The model's own field that gives these IDs as public text, if it has one.

    @property
    def is_public(self) -> bool:
        return self.notation.is_public

    def write(self, value: Any) -> str:
        """Turn what the path gives, or the key of the row that it gives, into text."""
        return str(value) if self.gives == "text" else self.notation.encode(value)

    def as_given(self, key: int) -> int | str:
        """Turn a key into the kind of value that the path gives, and that its lookups take."""
        return self.notation.encode(key) if self.gives == "text" else key


def id_column(model: Any, path: str) -> IdColumn | None:
    """Describe the IDs behind "pk", "author_id", "tags" or "post__id", if there are any."""
    return _id_column(model._meta.model, path) if is_model(model) else None


@lru_cache(maxsize=4096)  # A serializer or a form asks again for each request.
def _id_column(model: type[models.Model], path: str) -> IdColumn | None:
    if (field := field_at(model, path)) is None:
        return None
    *before, name = path.split("__")
    owner = field_at(model, "__".join(before)).related_model if before else model
    gives: Gives = "key" if name in ("pk", getattr(field, "attname", None)) else "row"
    holders, names = [field], [*before, field.name]
    if isinstance(field, Notation):
        gives, holders = "text", [owner._meta.pk]
    elif isinstance(field, models.ManyToManyField | models.ForeignObjectRel):
        owner = field.related_model
        gives, holders = "rows", [owner._meta.pk]
    elif _is_object_id(field):
        gives, holders = "any key", [other._meta.pk for other in apps.get_models()]
    if not (keys := tuple(dict.fromkeys(filter(None, map(id_field, holders))))):
        return None
    target = field
    while isinstance(target, models.ForeignKey):
        target = target.target_field
        names.append(target.name)
    notation = DIGITS if gives == "any key" else _notation_of(owner, holders[0])
    return IdColumn(
        field=field,
        gives=gives,
        keys=keys,
        notation=notation,
        lookup="__".join(names),
        text_name=getattr(notation, "name", "") if notation is _own_notation(model) else "",
    )


def _is_object_id(field: Any) -> bool:
    generic = (getattr(each, "fk_field", None) for each in field.model._meta.private_fields)
    return isinstance(field, models.BigIntegerField) and field.name in generic


def _own_notation(model: type[models.Model]) -> Notation:
    notation: Notation = getattr(model._meta, "public_id_fields", [DIGITS])[0]
    return notation


def _notation_of(model: type[models.Model], field: Any) -> Notation:
    # A child or a proxy can have a public ID for a key that belongs to its parent.
    for owner in (model, field.model):
        if _own_notation(owner).is_public and field in key_chain(owner):
            return _own_notation(owner)
    if isinstance(field, models.ForeignKey):
        return _notation_of(field.related_model, field.target_field)
    return DIGITS


def widest_notation() -> Notation:
    """Return one whose decode_any() knows every form of ID that the project has."""
    return next((each for each in map(_own_notation, apps.get_models()) if each.is_public), DIGITS)
