"""The ticket table: a row for each sequence, and a few rows about the server itself.

A number is granted once, because an acknowledged swap of a sequence's last number from old to new
grants this server's numbers between the two, and no two servers have the same position.

A server that has lost writes cannot know how far it had counted. So it grants nothing more until
it has skipped ahead (see server.py).
"""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import NamedTuple

from ..core.errors import Refused, WorkerUnavailable, require_format
from ..core.text import MAX_ID
from ..db.tables import Table
from ..workers.failover import ServerIdentity, identify

FORMAT = 1

# The names of the rows that are no sequences, with what their number and their note hold.
HEADER = "#server"  # The format, and "token position count".
ROSTER = "#roster"  # The format, and the token at each position, or VACANT.
ORIGIN = "#origin"  # How far the server has skipped in all, and its identity.
SKIPPING = "#skipping"  # The Unix ms until which one process is doing a skip.
IDENTITY_NUMBERS = ("#started", "#file", "#branch")  # That part of the server's identity.

VACANT = "-"
WENT_BACKWARDS = "forgotten"  # Replaces the identity of a sequence whose numbers came again.


class TicketRow(NamedTuple):
    """For a sequence: the last number granted, and the identity of the server that granted it."""

    name: str
    number: int
    note: str = ""


class Position(NamedTuple):
    """Server `number` of `total`, counted from 1. A new server is 0 of 0."""

    number: int = 0
    total: int = 0

    def __str__(self) -> str:
        return "retired" if self == RETIRED else f"server {self.number} of {self.total}"

    def first_after(self, ticket: int) -> int:
        return ticket + 1 + (self.number - ticket - 1) % self.total


RETIRED = Position(-1, -1)  # Unlike a new server, it cannot take a position by itself.


class Header(NamedTuple):
    token: str
    position: Position

    @property
    def row(self) -> TicketRow:
        note = f"{self.token} {self.position.number} {self.position.total}"
        return TicketRow(HEADER, FORMAT, note)


class SkipNeeded(Exception):
    """The server may have lost writes, and grants nothing until it has skipped ahead."""


class TicketTable(Table[TicketRow]):
    base_name = "django_snowflake_ticket"
    columns = {
        "name": "VARCHAR(200) NOT NULL PRIMARY KEY",
        "high_water": "BIGINT NOT NULL",
        "note": "VARCHAR(255) NOT NULL",
    }
    compared = ("high_water", "note")
    row_type = TicketRow
    command = "snowflake_ticket"

    def row(self, key: str | int) -> TicketRow | None:
        row = super().row(key)
        if row and key in (HEADER, ROSTER):
            require_format(f"The ticket table in {self.alias!r}", row.number, FORMAT)
        return row

    def header(self) -> Header | None:
        row = self.row(HEADER)
        if row is None:
            return None
        token, number, total = row.note.split()
        return Header(token, Position(int(number), int(total)))

    def get_or_create_header(self) -> Header:
        while (header := self.header()) is None:
            self.create()
            self.swap(None, Header(secrets.token_hex(6), Position()).row)
        return header

    def set_position(self, header: Header, position: Position) -> bool:
        return self.swap(header.row, Header(header.token, position).row)

    def get_or_create_origin(self) -> TicketRow:
        while (row := self.row(ORIGIN)) is None:
            self.swap(None, TicketRow(ORIGIN, 0, identify(self).text))
        return row

    def last_numbers(self) -> dict[str, int]:
        return {name: row.number for name, row in self.select().items() if is_sequence(name)}

    def record_numbers(self, identity: ServerIdentity, rows: Mapping[str, TicketRow]) -> None:
        for name, number in identity.numbers.items():
            new = TicketRow(f"#{name}", number)
            if rows.get(new.name) != new:
                self.swap(rows.get(new.name), new)

    def check_unchanged(self) -> None:
        identity, rows = identify(self), self.select()
        if changed_sequences(identity, rows):
            raise SkipNeeded
        self.record_numbers(identity, rows)

    def check_can_grant(self) -> None:
        """Raise what take() would, but use up no number."""
        self.check_unchanged()
        for name, last in self.last_numbers().items():
            if last == MAX_ID:
                raise _used_up(name)
        # These change nothing, but need the rights to update and to insert.
        header = self.get_or_create_header().row
        self.swap(header, header)
        self.swap(None, header)

    def take(self, name: str, position: Position, size: int, above: int, granted: int) -> range:
        """Take `size` numbers above `above`. `granted` is the caller's last from this server."""
        identity = identify(self)
        while True:
            rows = self.select(name, ORIGIN, *IDENTITY_NUMBERS)
            origin = rows[ORIGIN] = rows.get(ORIGIN) or self.get_or_create_origin()
            old = rows.get(name)
            if (name if old else ORIGIN) in changed_sequences(identity, rows):
                raise SkipNeeded
            self.record_numbers(identity, rows)
            # A sequence without a row may have lost it, so it too skips what the others have.
            last = old.number if old else origin.number and above + origin.number
            if last < granted:
                self.swap(old, TicketRow(name, granted, WENT_BACKWARDS))
                continue
            first = position.first_after(max(last, above))
            numbers = range(first, MAX_ID + 1, position.total)[:size]
            if not numbers:
                raise _used_up(name)
            # The note is kept, since a role with other rights would describe the server otherwise.
            if self.swap(old, TicketRow(name, numbers[-1], (old and old.note) or origin.note)):
                # Behind a pooler, the database can be replaced between two statements.
                if identify(self) != identity:
                    raise WorkerUnavailable(f"The ticket server {self.alias!r} was replaced.")
                return numbers

    def advance(self, name: str, above: int, note: str | None = None) -> bool:
        """Make a sequence continue above a number. Return True if it was below that."""
        while True:
            old = self.row(name)
            before = old or TicketRow(name, 0)
            new = TicketRow(name, max(before.number, above), note or before.note)
            if new == before or self.swap(old, new):
                return above > before.number


def is_sequence(name: str) -> bool:
    return not name.startswith("#")


def recorded_ticket_server(rows: Mapping[str, TicketRow], name: str = ORIGIN) -> ServerIdentity:
    """Return the server that last wrote a row. An empty note stands for that of ORIGIN."""
    numbers = {key[1:]: rows[key].number for key in IDENTITY_NUMBERS if key in rows}
    return ServerIdentity.from_stored(rows[name].note or rows[ORIGIN].note, numbers)


def changed_sequences(
    identity: ServerIdentity, rows: Mapping[str, TicketRow]
) -> dict[str, set[str]]:
    """Say what has changed since each sequence was written. ORIGIN stands for any without a row."""
    found = {
        name: identity.changes_since(recorded_ticket_server(rows, name))
        for name, row in rows.items()
        if (is_sequence(name) or name == ORIGIN) and (row.note or ORIGIN in rows)
    }
    return {name: changes for name, changes in found.items() if changes}


def _used_up(name: str) -> Refused:
    return Refused(f"The sequence {name!r} has reached {MAX_ID}. Use another.")
