"""The input of `snowflake decode`, read a line at a time."""

import io
import json
from collections.abc import Iterator
from typing import Any

from django.core.management import CommandError

from ..core.text import is_blank

MAX_LINE = 10_000


def inputs(arguments: list[str], stdin: Any) -> Iterator[tuple[str, str]]:
    """Each ID to decode, with where it came from."""
    if not arguments and stdin.isatty():
        raise CommandError("Give IDs as arguments, or pipe them in, one on each line.")
    for position, argument in enumerate(arguments or ["-"], 1):
        if argument != "-":
            yield f"Argument {position}", argument
        elif isinstance(stream := getattr(stdin, "buffer", stdin), io.TextIOBase):
            yield from _lines(stream)
        else:
            # PowerShell and Excel's "Unicode text" write UTF-16, which the json module knows.
            data = io.BufferedReader(stream)
            text = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)), "replace")
            try:
                yield from _lines(text)
            finally:
                text.detach().detach()  # Otherwise they would close the caller's stream.


def _lines(text: io.TextIOBase) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 1), ""), 1):
        if len(line := line.rstrip("\r\n")) > MAX_LINE:
            raise CommandError(
                f"Line {number} has over {MAX_LINE:,} characters, so reading stops there. Give "
                "one ID on each line."
            )
        if not is_blank(line):
            yield f"Line {number}", line
