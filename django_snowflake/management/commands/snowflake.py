import io
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, TextIO

from django.core.management import CommandError
from django.template.defaultfilters import filesizeformat

from ... import conf
from ...core.errors import InvalidId
from ...core.layout import PRESETS, bits_of, decode_dated
from ...core.text import is_blank
from ...orm.columns import widest_notation
from ...runtime import MAX_BATCH, next_ids
from ...workers import layout_change
from ..base import ActionCommand, AddAction, printable, timestamp

MAX_LINE = 10_000

# Nothing in it needs escaping, and json.dumps() is slow with an indent.
_JSON_OBJECT = """\
  {
    "id": "%d",
    "created_at": "%s",
    "worker_id": %d,
    "sequence": %d,
    "shard": %d
  }"""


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
        widen = add("widen")
        widen.add_argument(
            "labels", metavar="LABEL", nargs="*", help="app, app.Model or app.Model.field"
        )
        widen.add_argument("--database", metavar="ALIAS", default="default")
        widen.add_argument(
            "--allow-trigger",
            metavar="NAME",
            action="append",
            help="a trigger that does not rely on the order of columns; may be repeated",
        )
        widen.add_argument("--plan", action="store_true", help="only show what it would do")
        widen.add_argument("--cancel", action="store_true", help="take back an unfinished run")
        widen.add_argument("--noinput", "--no-input", action="store_true", help="do not ask")

    def do_new(self, *, count: int, **options: object) -> None:
        """Print new IDs, one on each line."""
        if not 1 <= count <= MAX_BATCH:
            raise CommandError(f"N must be from 1 to {MAX_BATCH:,}, not {count}.")
        for done in range(0, count, 10_000):
            self.stdout.write("\n".join(map(str, next_ids(min(10_000, count - done)))))

    def do_decode(self, *, ids: list[str], layout: str | None, **options: Any) -> None:
        """Show the time, worker and sequence inside IDs."""
        chosen = PRESETS[layout] if layout else conf.get().layout
        stdin = options.get("stdin") or sys.stdin
        if not ids and stdin.isatty():
            raise CommandError("Give IDs as arguments, or pipe them in, one on each line.")
        # "%.0s" takes the shard and prints nothing.
        line = "%-19s  %-24s  %-6s  " + ("%-8s  %s" if chosen.shard_bits else "%s%.0s")
        notation, decoded, refused = widest_notation(), 0, 0
        for place, text in _texts_to_decode(ids or ["-"], stdin):
            try:
                parts = decode_dated(chosen, notation.decode_any(text))
            except InvalidId as error:
                self.stderr.write(f"{place}: {printable(error)}")
                refused += 1
                continue
            time = timestamp(parts.created_at)
            row = parts.id, time, parts.worker_id, parts.sequence, parts.shard
            if options["json"]:
                self.stdout.write((",\n" if decoded else "[\n") + _JSON_OBJECT % row, ending="")
            else:
                if not decoded:
                    self.stdout.write(line % ("ID", "CREATED AT", "WORKER", "SEQUENCE", "SHARD"))
                self.stdout.write(line % row)
            decoded += 1
        if options["json"]:
            self.stdout.write("\n]" if decoded else "[]")
        if refused:
            raise CommandError(f"{refused} of {decoded + refused} could not be decoded.")

    def do_doctor(self, *, ntp: list[str] | None, tolerance: float, **options: Any) -> None:
        """Try leases, tickets and shards, and compare the clocks. Fails if there is a problem."""
        if not 0 <= tolerance <= 86_400_000:
            raise CommandError("--tolerance must be from 0 to 86400000 ms.")
        from ...doctor.report import examine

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
        write(f"\nModels with snowflake keys: {', '.join(report['keys']['snowflakes']) or 'none'}.")
        for group in report["keys"]["counting"]:
            names = ", ".join(group["models"])
            write(f"The app {group['app']} goes on counting, because {group['reason']}: {names}.")
        write(f"\nThe layout has {report['years_left']} years left.")
        if report["pool"]:
            write("Pool: " + ", ".join(f"{name} {n}" for name, n in report["pool"].items()) + ".")
        if report["crowded"]:
            write(self.style.WARNING(report["crowded"]))
        if report["tried"]:
            write("\n")
            results = [(name, "yes" if works else "NO") for name, works in report["tried"].items()]
            self.write_table(("TRIED", "WORKS"), results)
        for name, evidence in report["signs"].items():
            write(f"\nA failover ({printable(name)}) is noticed by {evidence['goes_by']}.")
            write(f"That does not show {evidence['cannot_see']}.")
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
        change = layout_change.plan(config)
        if change is None:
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
        self._confirm(noinput=noinput, **options)
        layout_change.apply(config)
        self.stdout.write("The layout is changed.")

    def do_widen(
        self, *, labels: list[str], database: str, plan: bool, cancel: bool, **options: Any
    ) -> None:
        """Widen 32-bit keys on PostgreSQL, while old code goes on writing."""
        from ...widening import run

        if cancel:
            if labels or plan:
                raise CommandError("--cancel takes back everything. Leave out labels and --plan.")
            tables = ", ".join(run.cancel(database, self.say))
            self.say(f"Taken back: {tables}." if tables else "There is nothing to take back.")
            return
        allowed = options["allow_trigger"] or ()
        with run.planned(database, labels, allowed, exclusive=not plan) as widening:
            for refusal in widening.refusals:
                self.say(f"Refused: {refusal}")
            if widening.refusals:
                count = len(widening.refusals)
                raise CommandError(f"Obstacles found: {count}. Nothing was changed.")
            self._write_plan(widening.sizes())
            if not plan:
                if widening.groups:
                    self._confirm(**options)
                run.widen(widening, self.say)

    def _write_plan(self, sizes: list[tuple[str, str, int, int, int]]) -> None:
        if not sizes:
            self.say("No column is narrower than its model.")
            return
        self.write_table(
            ("TABLE", "COLUMNS", "ROWS", "SIZE"),
            [(table, names, f"{rows:,}", _size(size)) for table, names, rows, size, _ in sizes],
        )
        room = _size(sum(room for *_, room in sizes))
        self.say(f"It needs up to {room} more on disk, and about as much in the write-ahead log.")

    def _confirm(self, *, noinput: bool, **options: Any) -> None:
        if not noinput:
            self.stdout.write("Type 'yes' to go on: ", ending="")
            self.stdout.flush()
            if (options.get("stdin") or sys.stdin).readline().strip().lower() != "yes":
                raise CommandError("Nothing was changed. To go on unasked, add --noinput.")


def _size(count: int) -> str:
    return filesizeformat(count).replace("\xa0", " ")


def _texts_to_decode(arguments: list[str], stdin: TextIO) -> Iterator[tuple[str, str]]:
    """Yield each argument, and for "-" each line of the input, with where it was found."""
    for position, argument in enumerate(arguments, 1):
        if argument != "-":
            yield f"Argument {position}", argument
            continue
        if isinstance(stdin, io.TextIOWrapper):
            stdin.reconfigure(errors="replace", newline=None)
        for number, text in enumerate(iter(partial(stdin.readline, MAX_LINE + 1), ""), 1):
            if "\0" in text:  # UTF-16 has one beside each digit.
                raise CommandError(
                    f"Line {number} is not UTF-8 text, so reading stops there. Save the file as "
                    "UTF-8. In Windows PowerShell, that takes `-Encoding utf8`."
                )
            if len(text) > MAX_LINE:
                raise CommandError(
                    f"Line {number} has over {MAX_LINE:,} characters, so reading stops there. "
                    "Give one ID on each line."
                )
            if text[0].isdigit() or not is_blank(text):
                yield f"Line {number}", text.strip()
