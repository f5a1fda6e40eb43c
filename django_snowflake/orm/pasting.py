"""Reading an ID that an operator has pasted, in whichever form and of whichever model."""

import re

from django.apps import apps

from ..core.errors import InvalidId
from ..core.text import PUBLIC_BODY_PATTERN, pasted_id_or_base32, pasted_public_id
from .paths import id_field
from .public import public_field

_PUBLIC_ID = re.compile(rf"(\w{{1,30}}){PUBLIC_BODY_PATTERN}")


def pasted_key(text: str) -> int:
    """The ID that text spells in decimal, in base 32 or as a public ID."""
    if not (match := _PUBLIC_ID.fullmatch(pasted_public_id(text))):
        if re.fullmatch(r"[a-z]\w*_\w{20,}", pasted_public_id(text)):
            raise InvalidId("This public ID is not whole. Copy it again.", "public")
        return pasted_id_or_base32(text)
    for model in apps.get_models():
        if (public := public_field(model)) and public.prefix == match[1]:
            key = public.decode_pasted(text)
            if not hasattr(id_field(model._meta.pk), "layout"):
                raise InvalidId(f"This is the ticket {key}, which holds no time.", "timeless")
            return key
    raise InvalidId(f"No model has a public ID with the prefix {match[1]!r}.", "public")
