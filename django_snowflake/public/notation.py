"""A public ID as the notation of its model's key."""

import re
from typing import Any

from django.apps import apps

from ..core.errors import InvalidId
from ..core.text import MAX_TEXT, PUBLIC_BODY_PATTERN, only_one
from ..fields import snowflake_key
from ..orm.columns import Notation, id_column
from ..orm.fields import AnyField
from .codec import find_public_ids


class PublicField(Notation, AnyField):
    """What PublicIdField has in common with the type that a query gives its column."""

    is_public = True
    prefix: str

    @property
    def pattern(self) -> str:
        return self.prefix + PUBLIC_BODY_PATTERN

    def encode(self, key: int) -> str:
        raise NotImplementedError

    def decode(self, text: object) -> int:
        raise NotImplementedError

    def decode_pasted(self, text: object) -> int:
        found = self.find(text) if isinstance(text, str) else []
        return only_one([self.decode(each) for each in found] or [self.decode(text)])

    def decode_any(self, text: str) -> int:
        if found := [] if text.isdigit() else find_public_ids(text):
            return only_one([_decode_for_any_model(each) for each in found])
        if re.fullmatch(r"\W*[a-z]\w*_[0-9a-z]{20,}\W*", text[:MAX_TEXT].lower()):
            raise InvalidId("This public ID is not whole. Copy it again.", "public")
        return super().decode_any(text)

    def find(self, text: str) -> list[str]:
        return list(filter(self._accepts, find_public_ids(text)))

    def _accepts(self, text: str) -> bool:
        try:
            self.decode(text)
        except InvalidId:
            return False
        return True


def public_field(model: object) -> PublicField | None:
    """Return the public ID that a model declares or inherits. Any other object has none."""
    fields = getattr(getattr(model, "_meta", None), "public_id_fields", None)
    return fields[0] if isinstance(fields, list) else None


def public_at(model: Any, path: str) -> PublicField | None:
    column = id_column(model, path)
    return column.notation if column and isinstance(column.notation, PublicField) else None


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
