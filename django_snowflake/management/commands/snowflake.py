import codecs
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from django.core.management import CommandError

from ... import conf
from ...core.errors import InvalidId
from ...core.layout import PRESETS
from ...core.text import is_blank
from ...runtime import MAX_BATCH, next_ids
from ..base import ActionCommand, AddAction, printable


class Command(ActionCommand):
    help = "Issues and decodes snowflake IDs."
    stealth_options = ("stdin",)

    def add_actions(self, add: AddAction) -> None:
        add("new").add_argument("count", metavar="N", type=int, nargs="?", default=1)
        decode = add("decode")
        decode.add_argument("ids", metavar="ID", nargs="*", help="default: standard input")
        decode.add_argument(
            "--layout", type=str.lower, choices=list(PRESETS), help="default: the project's"
        )
        decode.add_argument("--json", action="store_true", help="print JSON")

    def do_new(self, *, count: int, **options: Any) -> None:
        """Print new IDs, one on each line."""
        if not 1 <= count <= MAX_BATCH:
            raise CommandError(f"N must be from 1 to {MAX_BATCH:,}, not {count}.")
        for done in range(0, count, 10_000):
            self.stdout.write("\n".join(map(str, next_ids(min(10_000, count - done)))))

    def do_decode(self, *, ids: list[str], layout: str | None, **options: Any) -> None:
        """Show the time, worker and sequence inside IDs."""
        chosen = PRESETS[layout] if layout else conf.get().layout
        rows, refused = [], 0
        for place, text in _inputs(ids, options.get("stdin", sys.stdin)):
            try:
                decoded = chosen.decode(text)
            except InvalidId as error:
                self.stderr.write(f"{place}: {printable(error)}")
                refused += 1
            else:
                rows.append(asdict(decoded) | {"id": str(decoded.id)})
        if options["json"]:
            self.write_json(rows)
        elif rows:
            headings = ("ID", "CREATED AT", "WORKER", "SEQUENCE", "SHARD")
            shown = 5 if chosen.shard_bits else 4
            self.write_table(headings[:shown], [list(row.values())[:shown] for row in rows])
        if refused:
            raise CommandError(f"{refused} of {refused + len(rows)} could not be decoded.")


def _inputs(arguments: list[str], stdin: Any) -> Iterator[tuple[str, str]]:
    """Each ID to decode, with where it came from."""
    if not arguments and stdin.isatty():
        raise CommandError("Give IDs as arguments, or pipe them in, one on each line.")
    for position, argument in enumerate(arguments or ["-"], 1):
        if argument != "-":
            yield f"Argument {position}", argument
            continue
        data = getattr(stdin, "buffer", stdin).read()
        if isinstance(data, bytes):  # PowerShell and Excel's "Unicode text" write UTF-16.
            wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            data = data.decode("utf-16" if wide else "utf-8", "replace")
        for number, line in enumerate(data.splitlines(), 1):
            if not is_blank(line):
                yield f"Line {number}", line
