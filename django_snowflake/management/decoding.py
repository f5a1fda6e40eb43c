"""What `snowflake decode` reads and prints. It works in batches, as a log has millions of IDs."""

import codecs
import io
import json
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import Any

from django.core.management import CommandError

from ..core.bits import to_datetime
from ..core.layout import Layout, bits_of

MAX_LINE = 10_000
CHUNK = 65_536

# Looking these up is much quicker than formatting a datetime.
_MINUTES = [f"{hour:02}:{minute:02}" for hour in range(24) for minute in range(60)]
_SECONDS = [f"{second:02}" for second in range(60)]
_MILLISECONDS = [f"{ms:03}" for ms in range(1000)]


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


def plain_ids(texts: list[str], layout: Layout) -> list[int] | None:
    """The IDs, if every text is a valid one in bare digits. That spares a look at each."""
    joined = "".join(texts)
    if not (joined.isascii() and joined.isdigit() and all(texts) and max(map(len, texts)) <= 19):
        return None
    ids, bits = list(map(int, texts)), bits_of(layout)
    return ids if max(ids) >> bits.time_shift < bits.ticks else None


def columns(ids: list[int], layout: Layout) -> Iterator[tuple[int, str, int, int, int]]:
    """What decode() gives for each valid ID, with the time as text."""
    bits = bits_of(layout)
    moments = [(id_ >> bits.time_shift) * bits.tick_ms + bits.epoch for id_ in ids]
    times = [
        f"{_day(ms // 86_400_000)}T{_MINUTES[ms // 60_000 % 1440]}:{_SECONDS[ms // 1000 % 60]}"
        f".{_MILLISECONDS[ms % 1000]}Z"
        for ms in moments
    ]

    def part(name: str) -> list[int]:
        shift, mask = bits.shift[name], bits.size[name] - 1
        return [id_ >> shift & mask for id_ in ids]

    return zip(ids, times, part("worker"), part("sequence"), part("shard"), strict=True)


@lru_cache(maxsize=10_000)
def _day(number: int) -> str:
    return to_datetime(number * 86_400_000).date().isoformat()
