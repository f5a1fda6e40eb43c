"""What `snowflake decode` reads and prints. It works in batches, as a log has millions of IDs."""

import codecs
import io
import json
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

from django.core.management import CommandError

MAX_LINE = 10_000
CHUNK = 65_536


def inputs(arguments: list[str], stdin: Any) -> Iterator[tuple[str, int, list[str]]]:
    """The IDs to decode, in batches. Each has "Argument" or "Line", and its first one's number."""
    if not arguments and stdin.isatty():
        raise CommandError("Give IDs as arguments, or pipe them in, one on each line.")
    for position, argument in enumerate(arguments or ["-"], 1):
        if argument != "-":
            yield "Argument", position, [argument]
        else:
            yield from _lines(_chunks(getattr(stdin, "buffer", stdin)))


def _chunks(stream: Any) -> Iterator[str]:
    """As much text as has arrived, without waiting for more."""
    if isinstance(stream, io.TextIOBase):
        return iter(partial(stream.readline, CHUNK), "")
    chunks = iter(partial(getattr(stream, "read1", stream.read), CHUNK), b"")
    first = next(chunks, b"")
    # PowerShell and Excel's "Unicode text" write UTF-16, which the json module knows.
    return codecs.iterdecode(chain([first], chunks), json.detect_encoding(first), "replace")


def _lines(chunks: Iterator[str]) -> Iterator[tuple[str, int, list[str]]]:
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    number, rest = 1, ""
    for chunk in chain(chunks, ["\n"]):
        *lines, rest = (rest + newlines.decode(chunk)).split("\n")
        sizes = list(map(len, [*lines, rest]))
        if max(sizes) > MAX_LINE:
            short = next(index for index, size in enumerate(sizes) if size > MAX_LINE)
            yield "Line", number, lines[:short]
            raise CommandError(
                f"Line {number + short} has over {MAX_LINE:,} characters, so reading stops there. "
                "Give one ID on each line."
            )
        yield "Line", number, lines
        number += len(lines)
