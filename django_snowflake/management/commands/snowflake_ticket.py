import re
from argparse import SUPPRESS
from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.db import connections

from ... import conf
from ...core.errors import WorkerUnavailable
from ...core.text import pasted_id
from ...tickets import maintenance
from ...tickets.issuing import check_name
from ...tickets.stored import fields_by_sequence
from ...tickets.table import COLUMNS, TABLE, TicketDatabase
from ..base import ActionCommand, AddAction, printable


class Command(ActionCommand):
    help = "Lists and manages the sequences on the ticket servers."
    default_action = "list"

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--json", action="store_true", help="list as JSON")

    def add_actions(self, add: AddAction) -> None:
        add("list").add_argument(
            "--json", action="store_true", default=SUPPRESS, help="list as JSON"
        )
        sync = add("sync")
        sync.add_argument("names", metavar="SEQUENCE", nargs="*", help="default: every field's")
        sync.add_argument("--above", metavar="N", help="also take the named sequences past N")
        sync.add_argument("--new", action="store_true", help="even if a name looks mistyped")
        reconfigure = add("reconfigure")
        reconfigure.add_argument(
            "--retire", metavar="ALIAS", action="extend", nargs="+", help="servers that are leaving"
        )
        reconfigure.add_argument("--force", action="store_true", help="even if a server is lost")
        add("init").add_argument("--sql", action="store_true", help="only print the SQL")

    def do_list(self, *, json: bool, **options: object) -> None:
        """Show how far each server has counted each sequence (the default)."""
        config, problems = conf.get(), []
        rows: list[dict[str, Any]] = []
        for alias in config.ticket_servers:
            try:
                with TicketDatabase(alias, config.lease_timeout).table() as table:
                    header, high_waters = table.header(), table.high_waters()
            except WorkerUnavailable as error:
                problems.append(printable(error))
                continue
            rows += [
                {
                    "sequence": name,
                    "server": alias,
                    "offset": header.place.position if header else None,
                    "step": header.place.count if header else None,
                    "high_water": str(high_water),
                }
                for name, high_water in high_waters.items()
            ]
        rows.sort(key=lambda row: row["sequence"])
        if json:
            self.write_json(rows)
        elif rows:
            headings = ("SEQUENCE", "SERVER", "OFFSET", "STEP", "HIGH WATER")
            self.write_table(headings, [list(row.values()) for row in rows])
        elif not problems:
            self.stdout.write("No ticket has been issued.")
        if problems:
            raise CommandError(" ".join(problems))

    def do_sync(self, *, names: list[str], above: str | None, new: bool, **options: object) -> None:
        """Advance sequences past the rows in their tables. Stop every process first."""
        try:
            names = [check_name(name) for name in names]
            least = 0 if above is None else pasted_id(above)
        except ValueError as error:
            raise CommandError(printable(error)) from error
        if above is not None and not names:
            raise CommandError("--above needs the names of the sequences to advance.")
        if above is None and (unused := set(names) - set(fields_by_sequence())):
            raise CommandError(
                f"No TicketField uses the sequence {min(unused)!r}. Check the name, or say how "
                "far to advance it with --above N."
            )
        known = maintenance.known_sequences(conf.get())
        unknown = [name for name in names if name not in known]
        for name in () if new else unknown:
            if meant := _probably_meant(name, known):
                raise CommandError(
                    f"There is no sequence {name!r}. Did you mean {meant!r}? To start a new "
                    "sequence, add --new. Nothing was changed."
                )
        highest_values = {
            name: max(highest, least)
            for name, highest in maintenance.highest_by_sequence(names).items()
        }
        moved = maintenance.advance(conf.get(), highest_values, create=above is not None)
        for name, highest in highest_values.items():
            verb = (
                "is a new sequence, and starts"
                if name in unknown
                else "now goes on"
                if name in moved
                else "already goes on"
            )
            self.stdout.write(f"{name} {verb} above {highest}.")
        if not highest_values:
            self.stdout.write("No model has a TicketField.")

    def do_reconfigure(self, *, retire: list[str] | None, force: bool, **options: object) -> None:
        """Record TICKET_SERVERS as the list in use. Stop every process first."""
        config = conf.get()
        for alias in retire or ():
            if alias not in connections or alias in config.ticket_servers:
                raise CommandError(
                    f"To be retired, {alias!r} must be in DATABASES but not in TICKET_SERVERS."
                )
        lost = maintenance.reconfigure(config, retire or (), force=force)
        self.stdout.write(f"The ticket servers are now {', '.join(config.ticket_servers)}.")
        if lost:
            self.stderr.write(
                "A lost server may have issued numbers that no table holds. Before starting any "
                "process, skip past them: `manage.py snowflake_ticket sync SEQUENCE --above N`."
            )

    def do_init(self, *, sql: bool, **options: object) -> None:
        """Create the ticket tables, for a site whose application role may not."""
        config = conf.get()
        for alias in dict.fromkeys((*config.ticket_servers, config.lease_database)):
            database = TicketDatabase(alias, config.lease_timeout)
            if sql:
                self.stdout.write(
                    f"-- In {alias}:\n{database.create_sql(TABLE, COLUMNS, config.schema)};"
                )
                continue
            with database.table() as table:
                table.create()
            self.stdout.write(f"The ticket table in {alias} is ready.")


def _probably_meant(name: str, known: Collection[str]) -> str | None:
    """A known sequence that `name` misspells, or of which it is a part, as "order" can be."""
    # Names that differ only in their numbers, such as those of two years, are meant to differ.
    series = re.sub(r"\d+", "0", name)
    others = {each.lower(): each for each in sorted(known) if re.sub(r"\d+", "0", each) != series}
    close = get_close_matches(name.lower(), others, n=1, cutoff=0.75)
    close += [each for each in others if f".{name.lower()}." in f".{each}."]
    return others[close[0]] if close else None
