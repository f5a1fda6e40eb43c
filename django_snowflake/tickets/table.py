"""The ticket table: a row for each sequence, and a header that says which server this is.

A number is granted once, because an acknowledged swap of `high_water` from old to new grants
this server's numbers between the two, and no two servers have the same position.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..core.text import MAX_ID
from ..db.connections import Database, Refused, Session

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

    def create(self) -> None:
        self._session.create(TABLE, COLUMNS)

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
        return {name: value for name, value, _ in rows if name not in (HEADER, ROSTER)}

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

    def take(self, name: str, place: Place, size: int, above: int) -> range:
        """Be granted `size` numbers above `above`."""
        while True:
            old = self.row(name)
            first = place.first_after(max(old.high_water if old else 0, above))
            numbers = range(first, MAX_ID + 1, place.count)[:size]
            if not numbers:
                raise Refused(f"The sequence {name!r} has reached {MAX_ID}. Use another.")
            if self.swap(old, Row(name, numbers[-1])):
                return numbers

    def advance(self, name: str, above: int) -> bool:
        """Have a sequence go on above `above`. Returns whether it had to move."""
        while above > (old.high_water if (old := self.row(name)) else 0):
            if self.swap(old, Row(name, above)):
                return True
        return False


class TicketDatabase(Database):
    command = "snowflake_ticket"
    holds = "tickets"
    cure_for_unfit = (
        "Name only PostgreSQL, MariaDB or SQLite file databases in "
        'SNOWFLAKE["TICKET_SERVERS"] and SNOWFLAKE["LEASE_DATABASE"].'
    )

    @contextmanager
    def table(self) -> Iterator[TicketTable]:
        with self.session() as session:
            yield TicketTable(session, self.alias)
