"""IDs as text: the exact form for programs, and the forms that people paste."""

import operator
import re
import unicodedata

from .errors import InvalidId

MAX_ID = 2**63 - 1
MAX_SAFE_INTEGER = 2**53 - 1  # JavaScript, like any float, rounds larger ones.
MAX_TEXT = 64
MAX_PASTED = 2000  # A URL, or a list of IDs.
ID_PATTERN = "[0-9]{1,19}"
PREFIX_PATTERN = "[a-z][a-z0-9_]{0,23}"
PUBLIC_BODY_PATTERN = "_[0-7][0-9a-hjkmnp-tv-z]{25}"  # What follows the prefix in a public ID.

_QUOTES = "\"'`\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
_GROUPED = re.compile(r"\d{1,3}([,.' \u2019])\d{3}(\1\d{3})*")
_FRACTIONAL = re.compile(r"\d[\d,. ]*([.,]\d+|[eE][+-]?\d+)")
_LABEL = re.compile(r"""\A(\w*_)?(id|pk)["']?\s*[=:]""", re.IGNORECASE)
# A number with fewer digits, such as a page's, is not taken out of a URL or a list.
_LONG = r"(?:[0-9]{13,19}|\w{1,24}_[\w-]{26,52})"
# It begins with a scheme, a host or a slash, and is not a list of several URLs.
_ONE_URL = r"(?!.*://.*://)(?=/|[\w-]+[.:])"
_URL = re.compile(rf"{_ONE_URL}[^\s?#,;]*/({_LONG})(?:/change)?/?(?:[?#]\S*)?", re.ASCII)
# It has a letter, which keeps telephone numbers and dates out.
_BASE32 = r"(?=.*[A-Za-z])[0-7](-?[0-9A-TV-Za-tv-z]){12}"
_ROUNDED = (
    "{!r} is written as a decimal number, so a spreadsheet or JavaScript has probably "
    "rounded it. Copy the ID again from its source, as text."
)


def as_integer(value: object) -> int | None:
    """Any kind of integer, such as NumPy's, as an int. For a bool or anything else, None."""
    if isinstance(value, bool):
        return None
    try:
        return int(operator.index(value))  # type: ignore[arg-type]
    except TypeError:
        return None


def exact_id(value: object) -> int:
    """Return an ID given as an int or as plain digits, or raise InvalidId."""
    if isinstance(value, str):
        _check_length(value)
        if _FRACTIONAL.fullmatch(value) and not _GROUPED.fullmatch(value):
            raise InvalidId(_ROUNDED.format(value), "rounded")
        if not re.fullmatch(r"-?[0-9]+", value):
            raise InvalidId(f"{value!r} is not an ID. An ID is made of the digits 0 to 9.")
        value = int(value)
    if isinstance(value, float):
        raise InvalidId(
            f"{value!r} is a float, which cannot hold an ID exactly, so a spreadsheet or "
            "JavaScript has probably rounded it. Give the ID as a string of digits.",
            "rounded",
        )
    if (number := as_integer(value)) is None:
        raise InvalidId(
            f"An ID is an integer or a string of digits, not {type(value).__name__}.", "type"
        )
    if number < 0:
        raise InvalidId("An ID cannot be negative. Check it for a stray minus sign.", "negative")
    if number > MAX_ID:
        raise InvalidId(f"This is too large for an ID, which is at most {MAX_ID}.", "too_large")
    return number


def pasted_id(value: object) -> int:
    """Like exact_id(), but forgive what copying and pasting does to text."""
    if not isinstance(value, str):
        return exact_id(value)
    if len(value) <= 19 and value.isascii() and value.isdigit() and (plain := int(value)) <= MAX_ID:
        return plain
    if pasted_list(value):
        raise InvalidId("These are several IDs. Give one at a time.", "several")
    if len(text := pasted_text(value)) > MAX_TEXT or "/" not in value:
        _check_length(value)
    ended = _bare(value).endswith((",", ";", "."))
    if _GROUPED.fullmatch(text):
        digits = re.sub(r"\D", "", text)
        # "1,234," may have been cut short, unless one more group would be too many for an ID.
        text = value if ended and len(digits) < 17 else digits
    return exact_id(text or value)


def pasted_text(text: str) -> str:
    """An ID of any form, without what is around it in a list, a sentence, code or a URL."""
    if len(text) > MAX_PASTED:
        return text
    text = _bare(text)
    text = _bare(text[:-1]) if text.endswith((",", ";", ".")) else text
    if text[:1] + text[-1:] in ("()", "[]", "<>", "{}"):
        text = _bare(text[1:-1])
    if text.startswith(("#", "=")):  # A CSV file may say ="123", to keep a spreadsheet off it.
        text = _bare(text[1:])
    text = _bare(_LABEL.sub("", text))
    return url[1] if (url := _URL.fullmatch(text)) else text


def pasted_list(text: str) -> list[str]:
    """The IDs in text that is made of two or more of them, and otherwise none."""
    parts = [_bare(part) for part in re.split(r"[,;\s]+", pasted_text(text)[:MAX_PASTED]) if part]
    are_ids = len(text) <= MAX_PASTED and all(re.fullmatch(_LONG, part) for part in parts)
    return parts if len(parts) > 1 and are_ids else []


def pasted_public_id(text: str) -> str:
    """As it was written, also after the slips that Crockford's base 32 forgives."""
    prefix, mark, body = pasted_text(text).lower().rpartition("_")
    return prefix + mark + body.translate(str.maketrans("oil", "011", "-"))


def pasted_id_or_base32(value: object) -> int:
    """Like pasted_id(), but what is no number may be the form that to_base32() writes."""
    try:
        return pasted_id(value)
    except InvalidId as error:
        # An ID in base 32 begins with a digit, which keeps words of 13 letters out.
        text = pasted_text(value) if isinstance(value, str) else ""
        if error.code == "malformed" and re.fullmatch(_BASE32, text):
            return from_base32(text)
        raise


def is_blank(text: str) -> bool:
    return not text.strip() or (len(text) <= MAX_TEXT and not _bare(text))


def _bare(text: str) -> str:
    plain = text if text.isascii() else "".join(map(_plain, text))
    return plain.strip().strip(_QUOTES).strip()


def _check_length(text: str) -> None:
    if len(text) > MAX_TEXT:
        raise InvalidId(
            f"Text of over {MAX_TEXT} characters is too long for an ID. Give one ID.", "too_long"
        )


def _plain(char: str) -> str:
    category = unicodedata.category(char)
    if category == "Cf":  # Invisible: a BOM, a zero-width space, a direction mark.
        return ""
    if category == "Zs":
        return " "
    if category == "Nd":
        return str(unicodedata.decimal(char))
    # Only full-width forms are folded: a footnote's superscript must not become a digit.
    return unicodedata.normalize("NFKC", char) if "\uff01" <= char <= "\uff5e" else char


_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_VALUES = {char: value for value, char in enumerate(_ALPHABET)} | {"O": 0, "I": 1, "L": 1}


def to_base32(value: int | str) -> str:
    """Return an ID as 13 characters of Crockford's base 32, which sort as the IDs do."""
    number = exact_id(value)
    return "".join(_ALPHABET[number >> shift & 31] for shift in range(60, -1, -5))


def from_base32(text: str) -> int:
    """Return the ID that to_base32() wrote. In any case, with hyphens, or O, I or L for a digit."""
    if not isinstance(text, str):
        raise InvalidId(f"A base 32 ID is a string, not {type(text).__name__}.")
    _check_length(text)
    plain = _bare(text).replace("-", "")
    if len(plain) != 13 or not plain.isascii() or not set(plain.upper()) <= _VALUES.keys():
        raise InvalidId(
            f"{text!r} is not a base 32 ID, which is 13 digits or letters other than U."
        )
    number = 0
    for char in plain.upper():
        number = number << 5 | _VALUES[char]
    return exact_id(number)
