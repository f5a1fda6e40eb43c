"""The reasons for refusing an ID, in the language of the person who typed it."""

from django.utils.translation import gettext_lazy as _

from .core.errors import InvalidId

_MESSAGES = {
    "malformed": _("Enter an ID, which is made of the digits 0 to 9."),
    "rounded": _(
        "This is written as a decimal number, so a spreadsheet or JavaScript has probably "
        "rounded it. Copy the ID again from its source, as text."
    ),
    "negative": _("An ID cannot be negative. Check it for a stray minus sign."),
    "too_large": _("This is too large for an ID, which is at most 9223372036854775807."),
    "too_long": _("Text of over 64 characters is too long for an ID. Give one ID."),
    "public": _("This is not a valid ID here. Copy it again, whole."),
    "timeless": _("This number comes from a counter, and holds no time."),
    "type": _("An ID is an integer or a string of digits, not a boolean, a list or an object."),
}


def translated(error: InvalidId) -> str:
    return str(_MESSAGES[error.code])
