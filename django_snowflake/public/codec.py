"""Version 1 of the public ID format, which docs/reference/formats.md describes."""

import re
import threading
from collections.abc import Callable

from django.core.exceptions import ImproperlyConfigured

from .. import conf
from ..core.errors import InvalidId
from ..core.text import PREFIX_PATTERN, normalized

_PASTED = re.compile(rf"\b({PREFIX_PATTERN}_)((?:-?[0-9a-z]){{26}})\b", re.ASCII)

NO_KEY = (
    'A public ID needs a secret in SNOWFLAKE["PUBLIC_ID_KEYS"].',
    "Make one with secrets.token_urlsafe(32), and keep it for as long as the URLs should work.",
)
NO_LIBRARY = (
    "Public IDs need the package cryptography.",
    'Install the extra "public" of django-snowflake-id.',
)

_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"
_AS_DIGITS = _DIGITS.encode().ljust(256)
# To the digits that int() reads in base 32. Any other byte becomes one that int() refuses.
_FOR_INT = bytes(b"0123456789abcdefghijklmnopqrstuv!"[_DIGITS.find(chr(n))] for n in range(256))
_ZEROS = bytes(8)
# Python has no quick way to write base 32, so each 5 bits are moved into a byte of their own. A
# step halves every run of digits and shifts its upper half left, by adding a multiple of it.
_SPREADING = [
    (sum((32**half - 1) << (5 * half + at) for at in range(0, 256, 16 * half)), 8**half - 1)
    for half in (16, 8, 4, 2, 1)
]

Transform = Callable[[bytes], bytes]


def find_public_ids(text: str) -> list[str]:
    """Return the public IDs in pasted text. Case, hyphens, and letters for 0 or 1 are forgiven."""
    slips = str.maketrans("oil", "011", "-")
    found = _PASTED.findall(normalized(text).lower())
    return list(dict.fromkeys(head + body.translate(slips) for head, body in found))


class Codec(threading.local):
    """Each thread has ciphers of its own, since one cannot be used by two threads at once.

    A cipher is used again and again. It would keep the end of an input that is not a whole block
    and spoil every later result, so it is only ever given 16 bytes.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix, self._head = prefix, f"{prefix}_"
        self._config: conf.Config | None = None

    def _load_keys(self) -> None:
        config = conf.get()
        if not config.public_id_keys:
            raise ImproperlyConfigured(" ".join(NO_KEY))
        try:
            from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
            from cryptography.hazmat.primitives.hashes import SHA256
            from cryptography.hazmat.primitives.kdf.hkdf import HKDF
        except ImportError:
            raise ImproperlyConfigured(" ".join(NO_LIBRARY)) from None
        info = f"django-snowflake/public-id/v1/{self._prefix}".encode()
        ciphers = [
            # The mode only says that blocks are not chained, and a public ID is a single block.
            Cipher(algorithms.AES(HKDF(SHA256(), 32, None, info).derive(secret)), modes.ECB())  # noqa: S305
            for secret in config.public_id_keys
        ]
        self._encrypt: Transform = ciphers[0].encryptor().update
        self._decrypters: list[Transform] = [cipher.decryptor().update for cipher in ciphers]
        self._config = config

    def encode(self, key: int) -> str:
        if self._config is not conf.get():
            self._load_keys()
        number = int.from_bytes(self._encrypt(key.to_bytes(8, signed=True) + _ZEROS))
        for upper_halves, multiple in _SPREADING:
            number += (number & upper_halves) * multiple
        return self._head + number.to_bytes(26).translate(_AS_DIGITS).decode()

    def decode(self, text: object) -> int:
        if self._config is not conf.get():
            self._load_keys()
        if isinstance(text, str) and text[:-26] == self._head:
            try:
                block = int(text[-26:].encode().translate(_FOR_INT), 32).to_bytes(16)
            except (ValueError, OverflowError):
                pass
            else:
                for decrypt in self._decrypters:
                    if (plain := decrypt(block))[8:] == _ZEROS:
                        return int.from_bytes(plain[:8], signed=True)
        raise InvalidId(
            f"This is not a public ID of the kind {self._prefix!r}. Copy it again, whole.", "public"
        )
