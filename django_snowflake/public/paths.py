"""Finding the public ID that stands for a key."""

import re
from typing import TYPE_CHECKING

from django.apps import apps
from django.db import models

from ..core.errors import InvalidId
from ..core.text import MAX_TEXT, only_one, pasted_id
from ..fields import snowflake_key
from ..orm.fields import AnyField
from ..orm.paths import ModelOrInstance, field_at, id_field, key_chain
from .codec import find_public_ids

_Field = models.Field[str, str] if TYPE_CHECKING else models.Field


class PublicField(_Field):  # type: ignore[misc,valid-type]
    """What PublicIdField has in common with the type that a query gives its column."""

    prefix: str

    def encode(self, key: int) -> str:
        raise NotImplementedError

    def decode(self, text: object) -> int:
        raise NotImplementedError

    def accepts(self, text: str) -> bool:
        try:
            self.decode(text)
        except InvalidId:
            return False
        return True

    def decode_pasted(self, text: object) -> int:
        """Decode the one public ID in pasted text, such as a URL."""
        found = find_public_ids(text) if isinstance(text, str) else []
        own = filter(self.accepts, found)
        return only_one([self.decode(each) for each in own] or [self.decode(text)])


def public_field(model: object) -> PublicField | None:
    """Return the public ID that a model declares or inherits. Any other object has none."""
    fields = getattr(getattr(model, "_meta", None), "public_id_fields", None)
    return fields[0] if isinstance(fields, list) else None


def public_at(model: ModelOrInstance | None, path: str) -> PublicField | None:
    """Return the public ID for the keys that "pk", "author_id", "tags" or "post__id" gives."""
    field = field_at(model, path)
    if isinstance(field, PublicField):
        return field
    if model is None or field is None:
        return None
    if isinstance(field, models.ManyToManyField | models.ForeignObjectRel):
        return public_at(field.related_model, "pk")
    before = path.rpartition("__")[0]
    return _public_of(field_at(model, before).related_model if before else model, field)


def _public_of(model: ModelOrInstance, field: AnyField) -> PublicField | None:
    if not id_field(field):
        return None
    # A child or a proxy can have a public ID for a key that belongs to its parent.
    for owner in (model, field.model):
        if public_field(owner) and field in key_chain(owner):
            return public_field(owner)
    if isinstance(field, models.ForeignKey):
        return _public_of(field.related_model, field.target_field)
    return None


def pasted_key(text: str) -> int:
    """Return the ID in pasted text: decimal, in base 32, or the public ID of any model."""
    found = [] if text.isdigit() else find_public_ids(text)
    if found:
        return only_one([_decode_for_any_model(each) for each in found])
    if re.fullmatch(r"\W*[a-z]\w*_[0-9a-z]{20,}\W*", text[:MAX_TEXT].lower()):
        raise InvalidId("This public ID is not whole. Copy it again.", "public")
    return pasted_id(text, base32=True)


def _decode_for_any_model(text: str) -> int:
    prefix = text.rpartition("_")[0]
    for model in apps.get_models():
        public = public_field(model)
        if public and public.prefix == prefix:
            key = public.decode(text)
            if not snowflake_key(model):
                raise InvalidId(f"This is the ticket {key}, which holds no time.", "timeless")
            return key
    raise InvalidId(f"No model has a public ID with the prefix {prefix!r}.", "public")
