"""IDs as text: the exact form for programs, and the forms that people paste."""

import operator
import re
import unicodedata
from urllib.parse import unquote

from .errors import InvalidId
from .rounding import is_round

MAX_ID = 2**63 - 1
MAX_SAFE_INTEGER = 2**53 - 1  # JavaScript, like any float, rounds larger ones.
MAX_TEXT = 64
MAX_PASTED = 2000
ID_PATTERN = "[0-9]{1,19}"
PREFIX_PATTERN = "[a-z][a-z0-9_]{0,23}"  # Of a public ID.
PUBLIC_BODY_PATTERN = "_[0-7][0-9a-hjkmnp-tv-z]{25}"  # What follows the prefix.
# Inside other text a shorter number, such as that of a page, is not taken for an ID.
FEWEST_DIGITS = 13

_NUMBER = re.compile(
    r"""
    (?<![0-9A-Za-z]) (?P<minus>-)?
    (?P<whole> [0-9]{1,3} (?P<separator>[,.'\ \u2019]) [0-9]{3} (?:(?P=separator)[0-9]{3})*
             | [0-9]+ )
    (?P<fraction> \.[0-9]+ | ,[0-9]{1,12} | ,[0-9]+(?=[eE]) )?
    (?P<exponent> [eE][+-]?[0-9]+ )?
    (?![0-9A-Za-z])
    """,
    re.VERBOSE,
)
_PUNCTUATION = re.compile(r"\W*(?:(?:\w*_)?(?:id|pk)\W+)?", re.IGNORECASE)  # With a label.
# It begins with a digit and has a letter, which keeps words, telephone numbers and dates out.
_BASE32 = re.compile(r"\W*((?=.*[A-Za-z])[0-7](?:-?[0-9A-TV-Za-tv-z]){12})\W*")
_DOTS = ("\u2026", "...")
_ROUNDED = (
    "{!r} is written as a decimal number, so a spreadsheet or JavaScript has probably "
    "rounded it. Copy the ID again from its source, as text."
)


def as_integer(value: object) -> int | None:
    """Convert any kind of integer, such as NumPy's, to an int. Anything else gives None."""
    if isinstance(value, bool):
        return None
    try:
        return int(operator.index(value))  # type: ignore[arg-type]
    except TypeError:
        return None


def exact_id(value: object) -> int:
    """Return an ID given as an int or as plain digits, or raise InvalidId."""
    if isinstance(value, str):
        _check_length(value, MAX_TEXT)
        parts = _NUMBER.fullmatch(value)
        if parts and (parts["fraction"] or parts["exponent"]):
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
    number = as_integer(value)
    if number is None:
        raise InvalidId(
            f"An ID is an integer or a string of digits, not {type(value).__name__}.", "type"
        )
    if number < 0:
        raise InvalidId("An ID cannot be negative. Check it for a stray minus sign.", "negative")
    if number > MAX_ID:
        raise InvalidId(f"This is too large for an ID, which is at most {MAX_ID}.", "too_large")
    return number


def pasted_ids(text: str, *, base32: bool = False) -> list[int]:
    """Return the IDs in pasted text, such as a URL or a sentence, or raise InvalidId.

    A number counts if it is long, or if there is nothing but punctuation around it.
    """
    plain = normalized(text)
    if base32 and (encoded := _BASE32.fullmatch(plain)) and not _NUMBER.fullmatch(encoded[1]):
        return [from_base32(encoded[1])]
    found = []
    for number in _NUMBER.finditer(plain):
        digits = re.sub(r"\D", "", number["whole"])
        around = plain[: number.start()], plain[number.end() :]
        if len(digits) >= FEWEST_DIGITS or all(map(_PUNCTUATION.fullmatch, around)):
            if _is_decimal(number, digits):
                raise InvalidId(_ROUNDED.format(number[0]), "rounded")
            is_cut = around[0].rstrip().endswith(_DOTS) or around[1].lstrip().startswith(_DOTS)
            if is_cut and len(digits) < len(str(MAX_ID)):
                raise InvalidId(
                    f"The dots beside {number[0]} show that it has been shortened. Copy the whole "
                    "ID from its source.",
                    "shortened",
                )
            found.append(exact_id((number["minus"] or "") + digits))
    if not found:
        raise InvalidId(f"{text[:MAX_TEXT]!r} is not an ID. An ID is made of the digits 0 to 9.")
    return list(dict.fromkeys(found))


def _is_decimal(number: re.Match[str], digits: str) -> bool:
    """Tell a decimal comma from the one that ends a cell of a CSV row."""
    fraction = number["fraction"] or ""
    if number["exponent"] or not fraction.startswith(",") or len(digits) < FEWEST_DIGITS:
        return bool(fraction or number["exponent"])
    # A float of this size has only zeros after the comma.
    return not fraction.strip(",0") and is_round(int(digits))


def only_one(ids: list[int]) -> int:
    if len(ids) > 1:
        raise InvalidId("These are several IDs. Give one at a time.", "several")
    return ids[0]


def pasted_id(value: object, *, base32: bool = False) -> int:
    """Return the one ID in pasted text, or an integer as it is. Otherwise raise InvalidId."""
    if not isinstance(value, str):
        return exact_id(value)
    if len(value) <= 19 and value.isascii() and value.isdigit():  # The usual case, made quick.
        return exact_id(int(value))
    return only_one(pasted_ids(value, base32=base32))


def normalized(text: str) -> str:
    """Undo the percent signs of a URL, invisible characters, and other forms of the digits."""
    _check_length(text, MAX_PASTED)
    text = unquote(text)
    return text if text.isascii() else "".join(map(_plain, text))


def is_blank(text: str) -> bool:
    return len(text) <= MAX_PASTED and not normalized(text).strip().strip("\"' ")


def _check_length(text: str, limit: int) -> None:
    if len(text) > limit:
        raise InvalidId(
            f"Text of over {limit:,} characters is too long for an ID. Give one ID.", "too_long"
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
    plain = re.sub(r"\W", "", normalized(text))
    if len(plain) != 13 or not plain.isascii() or not set(plain.upper()) <= _VALUES.keys():
        raise InvalidId(
            f"{text!r} is not a base 32 ID, which is 13 digits or letters other than U."
        )
    number = 0
    for char in plain.upper():
        number = number << 5 | _VALUES[char]
    return exact_id(number)
