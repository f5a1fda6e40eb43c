from typing import Any

from django.core.management.base import CommandError
from django.db import connections

from ... import conf
from ...core.errors import WorkerUnavailable
from ...core.text import pasted_id
from ...tickets import maintenance
from ...tickets.issuing import check_name
from ...tickets.stored import fields_by_sequence
from ...tickets.table import TicketTable
from ..base import ActionCommand, AddAction, printable


class Command(ActionCommand):
    help = "Lists and manages the sequences on the ticket servers."
    list_flags = {"--json": "list as JSON"}

    def add_actions(self, add: AddAction) -> None:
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
                with TicketTable.open(alias) as table:
                    header, last_numbers = table.header(), table.last_numbers()
            except WorkerUnavailable as error:
                problems.append(printable(error))
                continue
            rows += [
                {
                    "sequence": name,
                    "server": alias,
                    "offset": header.position.number if header else None,
                    "step": header.position.total if header else None,
                    "high_water": str(high_water),
                }
                for name, high_water in last_numbers.items()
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
        unused = set(names) - set(fields_by_sequence())
        if above is None and unused:
            raise CommandError(
                f"No TicketField uses the sequence {min(unused)!r}. Check the name, or say how "
                "far to advance it with --above N."
            )
        known = maintenance.known_sequences(conf.get())
        unknown = [name for name in names if name not in known]
        for name in () if new else unknown:
            meant = maintenance.probably_meant(name, known)
            if meant:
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
            if name in unknown:
                verb = "is a new sequence, and starts"
            else:
                verb = "now goes on" if name in moved else "already goes on"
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
            if sql:
                self.stdout.write(f"-- In {alias}:\n{TicketTable.init_sql(alias)};")
                continue
            with TicketTable.open(alias) as table:
                table.create()
            self.stdout.write(f"The ticket table in {alias} is ready.")
