"""What an operator does to the ticket servers. Nothing here lowers a high water."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from ..conf import Config
from ..core.errors import Refused
from .failover import after_any_skip
from .server import Server
from .stored import fields_by_sequence, highest
from .table import FORMAT, ORIGIN, RETIRED, ROSTER, VACANT, Place, Row, TicketDatabase


def highest_by_sequence(names: Sequence[str] = ()) -> dict[str, int]:
    """The highest stored value of each named sequence, or of every one that a field uses."""
    fields = fields_by_sequence()
    return {name: highest(fields[name]) for name in names or sorted(fields)}


def known_sequences(config: Config) -> set[str]:
    """Those that a field uses, or that a server has counted."""
    names = set(fields_by_sequence())
    for alias in config.ticket_servers:
        with TicketDatabase(alias, config.lease_timeout).table() as table:
            names.update(table.high_waters())
    return names


def advance(config: Config, highest_values: dict[str, int], *, create: bool) -> set[str]:
    """Take every server past the highest_values, and return the sequences that had to move.

    With `create`, a sequence gets its row even at 0, so that it starts at 1 in spite of any skip.
    """
    moved = set()
    with ExitStack() as stack:
        tables = [stack.enter_context(Server(a, config).open()) for a in config.ticket_servers]
        for table in tables:
            after_any_skip(table, config, table.check_unchanged)
            for name, above in highest_values.items():
                note = table.origin().note if create and not table.row(name) else None
                if table.advance(name, above, note):
                    moved.add(name)
    return moved


def reconfigure(config: Config, retired: Sequence[str], *, force: bool) -> list[int]:
    """Give the servers the places in the settings. Returns the old positions that were lost.

    Each step can be repeated, so after a failure it is simply run again.
    """
    listed = config.ticket_servers
    with ExitStack() as stack:
        tables = {
            alias: stack.enter_context(TicketDatabase(alias, config.lease_timeout).table())
            for alias in dict.fromkeys((*listed, *retired, config.lease_database))
        }
        keeper = tables[config.lease_database]
        # The lease database is the server by default, so it is retired without being named.
        headers = {
            alias: table.own_header()
            for alias, table in tables.items()
            if alias in listed or table.header()
        }
        if twins := [
            a for a in listed if sum(headers[a].token == headers[b].token for b in listed) > 1
        ]:
            raise Refused(
                f"The databases {twins} are the same one, or copies of it. List it once, or "
                "empty the ticket table of each copy."
            )
        listed_tokens = [headers[alias].token for alias in listed]
        roster, found = keeper.row(ROSTER), {header.token for header in headers.values()}
        if roster:
            lost = [n for n, t in enumerate(roster.note.split(), 1) if t not in (*found, VACANT)]
        else:  # The lease database is new, so go by what the servers remember.
            places = {header.place for header in headers.values()}
            every = (Place(n, p.count) for p in places for n in range(1, p.count + 1))
            lost = sorted({place.position for place in every if place not in places})
        if lost and not force:
            raise Refused(
                f"The database that has been server {lost[0]} is not among these, so how far it "
                "counted is unknown. Name it with --retire ALIAS or, if it is lost, add --force."
            )

        highest_values = Counter(highest_by_sequence())
        for table in (table for table in tables.values() if table.header()):
            # It may have been failed over since its last ticket, and owe a skip.
            after_any_skip(table, config, table.check_unchanged)
            highest_values |= Counter(table.high_waters() | {ORIGIN: table.origin().high_water})
        for alias in listed:
            for name, above in highest_values.items():
                tables[alias].advance(name, above)
        keeper.create()
        keeper.swap(roster, Row(ROSTER, FORMAT, " ".join(listed_tokens)))
        for alias, header in headers.items():
            if header.token not in listed_tokens:
                tables[alias].swap(header.row, replace(header, place=RETIRED).row)
        for alias in listed:
            header = headers[alias]
            tables[alias].swap(header.row, replace(header, place=Server(alias, config).place).row)
    return lost
