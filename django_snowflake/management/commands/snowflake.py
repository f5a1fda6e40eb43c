import codecs
import re
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from django.apps import apps
from django.core.management import CommandError

from ... import conf
from ...core.errors import InvalidId
from ...core.layout import PRESETS, bits_of
from ...core.text import PUBLIC_BODY_PATTERN, is_blank, pasted_id_or_base32, pasted_text
from ...doctor.report import examine
from ...fields import snowflake_key
from ...orm.public import public_field
from ...runtime import MAX_BATCH, next_ids
from ...sources import layout_change
from ..base import ActionCommand, AddAction, printable


class Command(ActionCommand):
    help = "Issues and decodes snowflake IDs, and examines their set-up."
    stealth_options = ("stdin",)

    def add_actions(self, add: AddAction) -> None:
        add("new").add_argument("count", metavar="N", type=int, nargs="?", default=1)
        decode = add("decode")
        decode.add_argument("ids", metavar="ID", nargs="*", help="default: standard input")
        decode.add_argument(
            "--layout", type=str.lower, choices=list(PRESETS), help="default: the project's"
        )
        decode.add_argument("--json", action="store_true", help="print JSON")
        doctor = add("doctor")
        doctor.add_argument("--json", action="store_true", help="print JSON")
        doctor.add_argument(
            "--ntp", metavar="HOST[:PORT]", action="extend", nargs="+", help="NTP servers to ask"
        )
        doctor.add_argument(
            "--tolerance",
            metavar="MS",
            type=float,
            default=500,
            help="how far any clock may be from the true time (default: 500)",
        )
        change = add("change-layout")
        change.add_argument("--noinput", "--no-input", action="store_true", help="do not ask")
        change.add_argument(
            "--allow-lower-ids", action="store_true", help="even if new IDs could equal old ones"
        )

    def do_new(self, *, count: int, **options: object) -> None:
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
                decoded = chosen.decode(_key_in(text))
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

    def do_doctor(self, *, ntp: list[str] | None, tolerance: float, **options: Any) -> None:
        """Examine the settings, the pool and the clocks. Fails if there is a problem."""
        if not 0 <= tolerance <= 86_400_000:
            raise CommandError("--tolerance must be from 0 to 86400000 ms.")
        report = examine(ntp or [], tolerance)
        if options["json"]:
            self.write_json(report)
        else:
            self._write_report(report)
        if report["problems"]:
            raise CommandError(f"Problems found: {len(report['problems'])}.")

    def _write_report(self, report: dict[str, Any]) -> None:
        write, clocks = self.stdout.write, report["clocks"]
        self.write_table(("SETTING", "VALUE"), list(report["settings"].items()))
        write(f"\nThe layout has {report['years_left']} years left.")
        if report["pool"]:
            write("Pool: " + ", ".join(f"{name} {n}" for name, n in report["pool"].items()) + ".")
        if clocks["best"]:
            write("\n")
            rows = [
                (
                    source["name"],
                    f"{source['offset_ms']:+.1f}",
                    f"{source['delay_ms']:.1f}",
                    source["stratum"],
                    "yes" if source["agrees"] else "NO",
                )
                for source in clocks["sources"]
            ]
            self.write_table(("CLOCK", "OFFSET MS", "DELAY MS", "STRATUM", "AGREES"), rows)
            write("Agreed offset: {:+.1f} to {:+.1f} ms.".format(*clocks["agreed_offset_ms"]))
            write(f"Best source: {printable(clocks['best'])}.")
        write("\n")
        for problem in report["problems"]:
            write(self.style.ERROR(f"Problem: {printable(problem)}"))
        if not report["problems"]:
            write(self.style.SUCCESS("No problems found."))

    def do_change_layout(self, *, noinput: bool, allow_lower_ids: bool, **options: Any) -> None:
        """Record the layout in the settings as the one in use. Stop every process first."""
        config = conf.get()
        if (change := layout_change.plan(config)) is None:
            self.stdout.write("No other layout is on record, so there is nothing to change.")
            return
        self.stdout.write(
            f"From {bits_of(change.old).fingerprint}\nto   {bits_of(change.new).fingerprint}\n"
            "Existing IDs keep their values. The admin, time lookups and decode() will read them "
            "by the new layout, and so give them wrong times. For the right ones, use\n"
            f"decode(id, layout={change.old!r})\n"
            "Hosts and services on reserved worker IDs have to change too."
        )
        if not change.ids_go_down:
            self.stdout.write("New IDs will be higher than existing ones.")
        elif not allow_lower_ids:
            raise CommandError(
                "New IDs would be lower than existing ones, and could come to equal them. If no "
                "existing ID is kept anywhere, add --allow-lower-ids."
            )
        if not noinput:
            self.stdout.write("Type 'yes' to go on: ", ending="")
            self.stdout.flush()
            if (options.get("stdin") or sys.stdin).readline().strip().lower() != "yes":
                raise CommandError("Nothing was changed. To go on unasked, add --noinput.")
        layout_change.apply(config)
        self.stdout.write("The layout is changed.")


def _key_in(text: str) -> int:
    if not (match := re.fullmatch(f"(.+){PUBLIC_BODY_PATTERN}", pasted_text(text).lower()[:99])):
        return pasted_id_or_base32(text)
    for model in apps.get_models():
        if (public := public_field(model)) and public.prefix == match[1]:
            key = public.decode_pasted(text)
            if not snowflake_key(model):
                raise InvalidId(f"This is the ticket {key}, which holds no time.")
            return key
    raise InvalidId(f"No model has a public ID with the prefix {match[1]!r}.")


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
