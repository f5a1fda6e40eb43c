"""What an operator does to the ticket servers. Nothing here takes a sequence backwards."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from difflib import get_close_matches

from ..conf import Config
from ..core.errors import Refused
from .server import Server, after_any_skip
from .stored import fields_by_sequence, highest
from .table import FORMAT, ORIGIN, RETIRED, ROSTER, VACANT, Position, TicketRow, TicketTable


def highest_by_sequence(names: Sequence[str] = ()) -> dict[str, int]:
    """Return the highest stored value of each named sequence, or of every one that a field uses."""
    fields = fields_by_sequence()
    return {name: highest(fields[name]) for name in names or sorted(fields)}


def known_sequences(config: Config) -> set[str]:
    """Return the sequences that a field uses, or that a server has counted."""
    names = set(fields_by_sequence())
    for alias in config.ticket_servers:
        with TicketTable.open(alias) as table:
            names.update(table.last_numbers())
    return names


def advance(config: Config, highest_values: dict[str, int], *, create: bool) -> set[str]:
    """Take every server past these numbers, and return the sequences that had to move.

    With `create`, a sequence gets its row even at 0, so that it starts at 1 in spite of any skip.
    """
    moved = set()
    with ExitStack() as stack:
        tables = [stack.enter_context(Server(a, config).open()) for a in config.ticket_servers]
        for table in tables:
            after_any_skip(table, config, table.check_unchanged)
            for name, above in highest_values.items():
                note = table.get_or_create_origin().note if create and not table.row(name) else None
                if table.advance(name, above, note):
                    moved.add(name)
    return moved


def reconfigure(config: Config, retired: Sequence[str], *, force: bool) -> list[int]:
    """Give the servers their positions in the settings, and return the old ones that were lost.

    Each step can be repeated, so after a failure it is simply run again.
    """
    listed = config.ticket_servers
    with ExitStack() as stack:
        tables = {
            alias: stack.enter_context(TicketTable.open(alias))
            for alias in dict.fromkeys((*listed, *retired, config.lease_database))
        }
        roster_table = tables[config.lease_database]
        # The lease database is the server by default, so it is retired without being named.
        headers = {
            alias: table.get_or_create_header()
            for alias, table in tables.items()
            if alias in listed or table.header()
        }
        listed_tokens = [headers[alias].token for alias in listed]
        twins = [alias for alias in listed if listed_tokens.count(headers[alias].token) > 1]
        if twins:
            raise Refused(
                f"The databases {twins} are the same one, or copies of it. List it once, or "
                "empty the ticket table of each copy."
            )
        roster, found = roster_table.row(ROSTER), {header.token for header in headers.values()}
        if roster:
            lost = [n for n, t in enumerate(roster.note.split(), 1) if t not in (*found, VACANT)]
        else:  # The lease database is new, so only the servers know their positions.
            positions = {header.position for header in headers.values()}
            every = (Position(n, p.total) for p in positions for n in range(1, p.total + 1))
            lost = sorted({position.number for position in every if position not in positions})
        if lost and not force:
            raise Refused(
                f"The database that has been server {lost[0]} is not among these, so how far it "
                "counted is unknown. Name it with --retire ALIAS or, if it is lost, add --force."
            )

        highest_values = Counter(highest_by_sequence())
        for table in (table for table in tables.values() if table.header()):
            # It may have been failed over since its last ticket, and owe a skip.
            after_any_skip(table, config, table.check_unchanged)
            highest_values |= Counter(
                table.last_numbers() | {ORIGIN: table.get_or_create_origin().number}
            )
        for alias in listed:
            for name, above in highest_values.items():
                tables[alias].advance(name, above)
        roster_table.create()
        roster_table.swap(roster, TicketRow(ROSTER, FORMAT, " ".join(listed_tokens)))
        for alias, header in headers.items():
            if header.token not in listed_tokens:
                tables[alias].set_position(header, RETIRED)
        for alias in listed:
            tables[alias].set_position(headers[alias], Server(alias, config).position)
    return lost


def probably_meant(name: str, known: Collection[str]) -> str | None:
    """Return a known sequence that `name` misspells, or of which it is only a part."""
    # Names that differ only in their numbers, such as those of two years, are meant to differ.
    series = re.sub(r"\d+", "0", name)
    others = {each.lower(): each for each in sorted(known) if re.sub(r"\d+", "0", each) != series}
    close = get_close_matches(name.lower(), others, n=1, cutoff=0.75)
    close += [each for each in others if f".{name.lower()}." in f".{each}."]
    return others[close[0]] if close else None
