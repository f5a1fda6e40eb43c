"""Each database's own record of the shards that it holds, which the settings have to agree with.

The table has a row "held" with the number of shards and this database's ranges, and a row
"leaving N" for a shard that is being moved away. In the lease database, the rows "roster ALIAS" are
a directory of the shards in each database, so that an empty one cannot take another's place.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

from django.db import connections

from .. import conf
from ..core.errors import ShardError, Unreachable
from ..issuing.db.connections import Database
from ..issuing.db.session import Session
from ..issuing.testruns import under_test
from .keys import shard_map, shards_of

TABLE = "django_snowflake_shard"
COLUMNS = "name VARCHAR(200) NOT NULL PRIMARY KEY, value TEXT NOT NULL"
FORMAT = 1
RECHECK_SECONDS = 3  # A process that is running learns of a move within this time.


@dataclass(frozen=True, slots=True)
class Record:
    count: int
    held: frozenset[int]
    leaving: dict[int, str]  # The alias that each is going to.


def ranges(shards: Collection[int]) -> list[tuple[int, int]]:
    """The first and the last shard of each unbroken run."""
    numbered = groupby(enumerate(sorted(shards)), lambda pair: pair[1] - pair[0])
    return [(run[0], run[-1]) for run in ([shard for _, shard in group] for _, group in numbered)]


def as_text(shards: Collection[int]) -> str:
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in ranges(shards))


class RecordDatabase(Database):
    command = "snowflake_shard"


class RecordTable:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._name = session.locate(TABLE, conf.get().schema)
        self._quoted = session.dialect.quote(self._name)

    def _values(self, prefix: str) -> dict[str, str]:
        rows = self._session.read_if_exists(f"SELECT name, value FROM {self._quoted}") or ()
        return {name.removeprefix(prefix): text for name, text in rows if name.startswith(prefix)}

    def _parse(self, text: str) -> tuple[int, frozenset[int]]:
        version, count, *held = text.split()
        if version != str(FORMAT):
            raise ShardError(
                f"The table {TABLE} has format {version}, and this release knows format {FORMAT}. "
                "Upgrade django-snowflake-id."
            )
        bounds = (part.split("-") for part in "".join(held).split(",") if part)
        return int(count), frozenset(n for b in bounds for n in range(int(b[0]), int(b[-1]) + 1))

    def read(self) -> Record | None:
        values = self._values("")
        if "held" not in values:
            return None
        leaving = {int(k.split()[1]): v for k, v in values.items() if k.startswith("leaving ")}
        return Record(*self._parse(values["held"]), leaving)

    def directory(self) -> dict[str, tuple[int, frozenset[int]]]:
        return {alias: self._parse(text) for alias, text in self._values("roster ").items()}

    def put(self, name: str, value: str, *, replace: bool = True) -> None:
        self._session.create(self._name, COLUMNS)
        insert = f"INSERT INTO {self._quoted} (value, name) VALUES (%s, %s)"
        if not self._session.write(insert, [value, name]) and replace:
            update = f"UPDATE {self._quoted} SET value = %s WHERE name = %s"
            self._session.write(update, [value, name])

    def put_shards(self, name: str, shards: Collection[int], *, replace: bool = True) -> None:
        self.put(name, f"{FORMAT} {len(shard_map())} {as_text(shards)}", replace=replace)

    def remove(self, name: str) -> None:
        self._session.write(f"DELETE FROM {self._quoted} WHERE name = %s", [name])


@contextmanager
def record_table(alias: str) -> Iterator[RecordTable]:
    with RecordDatabase(alias, conf.get().lease_timeout).session() as session:
        yield RecordTable(session)


def directory_alias(fallback: str) -> str:
    config = conf.get()
    return fallback if Database(config.lease_database, 0).why_unfit else config.lease_database


def read_record(alias: str) -> Record:
    """A database's record. On its first use, that is made from the settings."""
    with record_table(alias) as table:
        if record := table.read():
            return record
        mapped = shards_of(alias)
        with record_table(directory_alias(alias)) as keeper:
            directory = keeper.directory()
            if record := table.read():  # Another process was quicker.
                return record
            for other, (count, held) in directory.items():
                _check_count(other, count)
                if taken := held & mapped:
                    raise ShardError(
                        f'SNOWFLAKE["SHARDS"] puts the shards {as_text(taken)} in the database '
                        f"{alias!r}, which has no record of them, and they have been in one named "
                        f"{other!r}. {_CURE}"
                    )
            table.put_shards("held", mapped, replace=False)
            keeper.put_shards(f"roster {alias}", mapped, replace=False)
    return read_record(alias)


_known: dict[tuple[str, object], tuple[float, Record]] = {}
_CURE = (
    "After a move, deploy the new setting. Otherwise restore the old one, since only `manage.py "
    "snowflake_shard move` moves a shard."
)


def require(alias: str, shards: Collection[int] | None) -> None:
    """Refuse unless a database holds these shards or, for None, just those of the settings."""
    if under_test() or not (mapped := shards_of(alias)):  # An alias outside the map is a replica.
        return
    key, now = (alias, connections.settings[alias]["NAME"]), time.monotonic()
    read_at, record = _known.get(key, (0, None))
    if record is None or now > read_at + RECHECK_SECONDS:
        if Database(alias, 0).why_unfit:
            return
        try:
            record = read_record(alias)
        except Unreachable:
            with connections[alias].cursor() as cursor:  # If it is down, raise as a query does.
                cursor.execute("SELECT 1")
            raise
        _known[key] = now, record
    verify(alias, record, mapped if shards is None else mapped & set(shards), shards is None)


def verify(alias: str, record: Record, wanted: frozenset[int], exactly: bool) -> None:
    _check_count(alias, record.count)
    if not wanted <= record.held or (exactly and wanted != {*record.held, *record.leaving}):
        moving = f", and is giving up {as_text(record.leaving)}" if record.leaving else ""
        raise ShardError(
            f"The database {alias!r} holds the shards {as_text(record.held) or 'none'}{moving}, "
            f'but SNOWFLAKE["SHARDS"] looks there for {as_text(wanted)}. {_CURE}'
        )


def _check_count(alias: str, count: int) -> None:
    if count != len(shard_map()):
        raise ShardError(
            f"The database {alias!r} belongs to a project of {count} shards, but "
            f'SNOWFLAKE["SHARDS"] has {len(shard_map())}, which would look for rows in the wrong '
            "places. The number of shards can never change, so restore the setting."
        )
