"""The ticket table: a row for each sequence, and a header that says which server this is.

A number is granted once, because an acknowledged swap of `high_water` from old to new grants
this server's numbers between the two, and no two servers have the same position.

A server that has lost writes cannot know how far it had counted. So it grants nothing more until
an operator has said where to go on.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..core.errors import WorkerUnavailable
from ..core.text import MAX_ID
from ..db.connections import Database
from ..db.session import Refused, Session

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
ORIGIN = "#origin"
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
        self._session = session
        self._quoted = session.dialect.quote(TABLE)
        self._select = f"SELECT name, high_water, note FROM {self._quoted}"
        session.dialect.open_table(session, TABLE)

    def create(self) -> None:
        self._session.create(TABLE, COLUMNS)

    def exists(self) -> bool:
        return self._session.exists(TABLE)

    def row(self, name: str) -> Row | None:
        found = self._session.read_if_exists(f"{self._select} WHERE name = %s", [name])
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

    def high_waters(self) -> dict[str, int]:
        rows = self._session.read_if_exists(self._select) or ()
        return {name: value for name, value, _ in rows if not name.startswith("#")}

    def swap(self, old: Row | None, new: Row) -> bool:
        """The only write: replace `old` if nobody else has, or insert a row that is missing."""
        values = (new.high_water, new.note, new.name)
        if old is None:
            return self._session.write(
                f"INSERT INTO {self._quoted} (high_water, note, name) VALUES (%s, %s, %s)", values
            )
        return self._session.write(
            f"UPDATE {self._quoted} SET high_water = %s, note = %s "
            "WHERE name = %s AND high_water = %s AND note = %s",
            (*values, old.high_water, old.note),
        )

    def identity(self) -> str:
        if (identity := self._session.identity(TABLE)) is None:
            raise WorkerUnavailable(f"The ticket table in {self.alias!r} has gone.")
        return identity.text

    def origin(self) -> Row:
        """The first process to ask records it."""
        while (row := self.row(ORIGIN)) is None:
            self.swap(None, Row(ORIGIN, 0, self.identity()))
        return row

    def stopped(self) -> list[str]:
        """The sequences that may have lost writes. ORIGIN stands for any that has no row."""
        rows = [Row(*values) for values in self._session.read_if_exists(self._select) or ()]
        notes = {row.name: row.note for row in rows if row.name not in (HEADER, ROSTER)}
        identity = self.identity() if notes else ""
        usual = notes.get(ORIGIN, identity)
        return [name for name, note in notes.items() if (note or usual) != identity]

    def check_can_grant(self) -> None:
        """Raise what take() would, but use up no number."""
        if stopped := self.stopped():
            raise self._forgetful(max(stopped, key=lambda name: name != ORIGIN))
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
            old = self.row(name)
            high_water = old.high_water if old else 0
            # Release 1.0 leaves the note empty.
            if ((old and old.note) or self.origin().note) != identity:
                raise self._forgetful(name)
            if high_water < granted:
                self.swap(old, Row(name, granted, FORGOTTEN))
                continue
            numbers = range(place.first_after(max(high_water, above)), MAX_ID + 1, place.count)
            if not (numbers := numbers[:size]):
                raise _used_up(name)
            if self.swap(old, Row(name, numbers[-1], identity)):
                # Behind a pooler, the database can be replaced between two statements.
                if self.identity() != identity:
                    raise self._forgetful(name)
                return numbers

    def _forgetful(self, name: str) -> Refused:
        numbers = "numbers" if name == ORIGIN else f"numbers of {name!r}"
        return Refused(
            f"The ticket server {self.alias!r} has been failed over or restored, so it may have "
            f"forgotten {numbers} that it gave out. Run `manage.py snowflake_ticket "
            "resume --skip N`, with an N above how many it can have lost, or 0 if it lost none."
        )

    def advance(self, name: str, above: int, *, resume: bool = False) -> bool:
        """Have a sequence go on above a number. Returns whether it had to move."""
        while True:
            old = self.row(name)
            high_water, note = (old.high_water, old.note) if old else (0, "")
            new = Row(name, max(high_water, above), self.identity() if resume else note)
            if (new.high_water, new.note) == (high_water, note) or self.swap(old, new):
                return above > high_water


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
