"""Finding the public ID that stands for a key, without importing the part that makes one."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from django.db import models

from ..core.text import pasted_public_id
from .paths import ModelOrInstance, field_at, id_field, key_chain

if TYPE_CHECKING:
    _Field = models.Field[str, str]
else:
    _Field = models.Field


class PublicField(_Field):
    prefix: str
    copied_key = ""  # In a copy on another model, the column that has the original's key.

    def encode(self, key: int) -> str:
        raise NotImplementedError

    def decode(self, text: object) -> int:
        raise NotImplementedError

    def decode_pasted(self, text: object) -> int:
        """Like decode(), but forgiving what copying and typing do to text."""
        return self.decode(pasted_public_id(text) if isinstance(text, str) else text)


def public_field(model: ModelOrInstance) -> PublicField | None:
    """The public ID that a model declares or inherits."""
    fields = (f for f in model._meta.private_fields if isinstance(f, PublicField))
    return next((field for field in fields if not field.copied_key), None)


def public_names(model: ModelOrInstance) -> set[str]:
    return {field.name for field in model._meta.private_fields if isinstance(field, PublicField)}


def without_public_ids(names: Iterable[str], model: ModelOrInstance) -> list[str]:
    """A public ID follows its key, so there is nothing to write for it."""
    return [name for name in names if name not in public_names(model)]


def public_behind(field: object) -> PublicField | None:
    """The public ID for the values of a primary key, or of a relation that leads to one."""
    if not (isinstance(field, models.Field) and id_field(field)):
        return None
    if field in key_chain(field.model) and (own := public_field(field.model)):
        return own
    if not isinstance(field, models.ForeignKey):
        return None
    return _public_of(field.related_model, field.target_field)


def public_at(model: ModelOrInstance | None, path: str) -> PublicField | None:
    """The public ID for the keys that "pk", "author_id", "tags" or "post__id" gives."""
    field = field_at(model, path)
    if isinstance(field, PublicField):
        return field
    if model is None or field is None:
        return None
    if isinstance(field, models.ManyToManyField | models.ForeignObjectRel):
        return public_at(field.related_model, "pk")
    before = path.rpartition("__")[0]
    return _public_of(field_at(model, before).related_model if before else model, field)


def _public_of(model: ModelOrInstance, field: object) -> PublicField | None:
    # A child or a proxy can have a public ID for a key that belongs to its parent.
    return (public_field(model) if field in key_chain(model) else None) or public_behind(field)
