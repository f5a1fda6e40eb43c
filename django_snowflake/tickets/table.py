"""The ticket table: a row for each sequence, and a header that says which server this is.

A number is granted once, because an acknowledged swap of `high_water` from old to new grants
this server's numbers between the two, and no two servers have the same position.

A server that has lost writes cannot know how far it had counted. So it grants nothing more until
it has skipped ahead, by TICKET_SKIP (see failover.py).
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from .. import conf
from ..core.errors import Refused, WorkerUnavailable
from ..core.text import MAX_ID
from ..issuing.db.connections import Database
from ..issuing.db.identity import Identity
from ..issuing.db.session import Session

FORMAT = 1
TABLE = "django_snowflake_ticket"
COLUMNS = """
    name VARCHAR(200) NOT NULL PRIMARY KEY,
    high_water BIGINT NOT NULL,
    note VARCHAR(255) NOT NULL
"""
# These two rows hold the format in place of a high water.
HEADER = "#server"  # Its note is "token position count".
ROSTER = "#roster"  # Its note is the token at each position.
VACANT = "-"
# The note of this row, and of each sequence's, says which copy of the table last wrote it.
# Its high water is how far the server has skipped by itself, in all.
ORIGIN = "#origin"
# These have a number as their high water. Their notes are empty, which release 1.1 lets pass.
MARKS = {"#started": "started", "#file": "file", "#branch": "branch"}
SKIPPING = "#skipping"  # Until this Unix ms, one process is moving the server on.
FORGOTTEN = "forgotten"  # The note of a sequence that a process has seen go backwards.


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    high_water: int
    note: str = ""


@dataclass(frozen=True, slots=True)
class Place:
    """Server `position` of `count`, from 1. A blank server is 0 of 0."""

    position: int = 0
    count: int = 0

    def __str__(self) -> str:
        return "retired" if self == RETIRED else f"server {self.position} of {self.count}"

    def first_after(self, number: int) -> int:
        return number + 1 + (self.position - number - 1) % self.count


RETIRED = Place(-1, -1)  # Unlike a blank server, it cannot take a place by itself.


@dataclass(frozen=True, slots=True)
class Header:
    token: str
    place: Place

    @property
    def row(self) -> Row:
        return Row(HEADER, FORMAT, f"{self.token} {self.place.position} {self.place.count}")


class TicketTable:
    def __init__(self, session: Session, alias: str) -> None:
        self.alias = alias
        self.session = session
        self._name = session.locate(TABLE, conf.get().schema)
        self._quoted = session.dialect.quote(self._name)
        self._select = f"SELECT name, high_water, note FROM {self._quoted}"
        session.open_table(self._name)

    def create(self) -> None:
        self.session.create(self._name, COLUMNS)

    def exists(self) -> bool:
        return self.session.exists(self._name)

    def row(self, name: str) -> Row | None:
        found = self.session.read_if_exists(f"{self._select} WHERE name = %s", [name])
        row = Row(*found[0]) if found else None
        if row and name in (HEADER, ROSTER) and row.high_water != FORMAT:
            raise Refused(
                f"The ticket table in {self.alias!r} has format {row.high_water}, and this "
                f"release knows format {FORMAT}. Upgrade django-snowflake-id."
            )
        return row

    def header(self) -> Header | None:
        if (row := self.row(HEADER)) is None:
            return None
        token, position, count = row.note.split()
        return Header(token, Place(int(position), int(count)))

    def own_header(self) -> Header:
        """The header, which a blank server is given here."""
        while (header := self.header()) is None:
            self.create()
            self.swap(None, Header(secrets.token_hex(6), Place()).row)
        return header

    def rows(self, *names: str) -> dict[str, Row]:
        """The rows with these names, or all of them."""
        condition = f" WHERE name IN ({', '.join(['%s'] * len(names))})" if names else ""
        found = self.session.read_if_exists(self._select + condition, names) or ()
        return {values[0]: Row(*values) for values in found}

    def high_waters(self) -> dict[str, int]:
        return {name: row.high_water for name, row in self.rows().items() if is_sequence(name)}

    def swap(self, old: Row | None, new: Row) -> bool:
        """The only write: replace `old` if nobody else has, or insert a row that is missing."""
        values = (new.high_water, new.note, new.name)
        if old is None:
            return self.session.write(
                f"INSERT INTO {self._quoted} (high_water, note, name) VALUES (%s, %s, %s)", values
            )
        return self.session.write(
            f"UPDATE {self._quoted} SET high_water = %s, note = %s "
            "WHERE name = %s AND high_water = %s AND note = %s",
            (*values, old.high_water, old.note),
        )

    def identity(self) -> Identity:
        if (identity := self.session.identity(self._name)) is None:
            raise WorkerUnavailable(f"The ticket table in {self.alias!r} has gone.")
        return identity

    def origin(self) -> Row:
        """The first process to ask records it."""
        while (row := self.row(ORIGIN)) is None:
            self.swap(None, Row(ORIGIN, 0, self.identity().text))
        return row

    def record_marks(self, identity: Identity, rows: Mapping[str, Row]) -> None:
        for name, mark in MARKS.items():
            if mark in identity.marks and rows.get(name) != (
                new := Row(name, identity.marks[mark])
            ):
                self.swap(rows.get(name), new)

    def check_unchanged(self) -> None:
        identity, rows = self.identity(), self.rows()
        if changed_sequences(identity, rows):
            raise SkipNeeded
        self.record_marks(identity, rows)

    def check_can_grant(self) -> None:
        """Raise what take() would, but use up no number."""
        self.check_unchanged()
        if used_up := [name for name, last in self.high_waters().items() if last == MAX_ID]:
            raise _used_up(used_up[0])
        # These change nothing, but need the rights to update and to insert.
        header = self.own_header().row
        self.swap(header, header)
        self.swap(None, header)

    def take(self, name: str, place: Place, size: int, above: int, granted: int) -> range:
        """Be granted `size` numbers above `above`. `granted` is the caller's last from here."""
        identity = self.identity()
        while True:
            rows = self.rows(name, ORIGIN, *MARKS)
            origin = rows[ORIGIN] = rows.get(ORIGIN) or self.origin()
            old = rows.get(name)
            if (name if old else ORIGIN) in changed_sequences(identity, rows):
                raise SkipNeeded
            self.record_marks(identity, rows)
            # A sequence without a row may have lost it, so it too skips what the others have.
            high_water = old.high_water if old else origin.high_water and above + origin.high_water
            if high_water < granted:
                self.swap(old, Row(name, granted, FORGOTTEN))
                continue
            numbers = range(place.first_after(max(high_water, above)), MAX_ID + 1, place.count)
            if not (numbers := numbers[:size]):
                raise _used_up(name)
            # The note is kept, since a role with other rights would describe the server otherwise.
            if self.swap(old, Row(name, numbers[-1], (old and old.note) or origin.note)):
                # Behind a pooler, the database can be replaced between two statements.
                if self.identity() != identity:
                    raise WorkerUnavailable(f"The ticket server {self.alias!r} was replaced.")
                return numbers

    def advance(self, name: str, above: int, note: str | None = None) -> bool:
        """Have a sequence go on above a number. Returns whether it had to move."""
        while True:
            old = self.row(name)
            before = old or Row(name, 0)
            new = Row(name, max(before.high_water, above), note or before.note)
            if new == before or self.swap(old, new):
                return above > before.high_water


class SkipNeeded(Exception):
    """The server may have lost writes, and grants nothing until it has skipped ahead."""


def is_sequence(name: str) -> bool:
    return not name.startswith("#")


def recorded_identity(rows: Mapping[str, Row], name: str) -> Identity:
    """The copy of the table that last wrote a row. Release 1.0 leaves the note empty."""
    marks = {mark: rows[key].high_water for key, mark in MARKS.items() if key in rows}
    return Identity(rows[name].note or rows[ORIGIN].note, marks)


def changed_sequences(identity: Identity, rows: Mapping[str, Row]) -> dict[str, set[str]]:
    """Say what has changed since each sequence was written. ORIGIN stands for any without a row."""
    found = {
        name: identity.changes_since(recorded_identity(rows, name))
        for name, row in rows.items()
        if (is_sequence(name) or name == ORIGIN) and (row.note or ORIGIN in rows)
    }
    return {name: changes for name, changes in found.items() if changes}


def _used_up(name: str) -> Refused:
    return Refused(f"The sequence {name!r} has reached {MAX_ID}. Use another.")


class TicketDatabase(Database):
    command = "snowflake_ticket"
    holds = "tickets"
    cure_for_unfit = (
        "Name only PostgreSQL, MySQL, MariaDB or SQLite file databases in "
        'SNOWFLAKE["TICKET_SERVERS"] and SNOWFLAKE["LEASE_DATABASE"].'
    )

    @contextmanager
    def table(self) -> Iterator[TicketTable]:
        with self.session() as session:
            yield TicketTable(session, self.alias)
