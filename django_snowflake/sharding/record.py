"""Each database's own record of the shards that it holds, which the settings have to agree with.

The table has a row "held" with the number of shards and this database's ranges, and a row
"leaving N" for a shard that is being moved away. In the lease database, the rows "roster ALIAS" are
a directory of the shards in each database, so that an empty one cannot take another's place.
"""

from __future__ import annotations

import time
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from django.db import connections

from .. import conf
from ..core.errors import ShardError, Unreachable, require_format
from ..db.connections import Database
from ..db.tables import Table
from ..workers.memory import under_test
from .keys import shard_map, shards_of

FORMAT = 1
RECHECK_SECONDS = 3  # A process that is running learns of a move within this time.


@dataclass(frozen=True, slots=True)
class Record:
    count: int
    held: frozenset[int]
    leaving: dict[int, str]  # The alias that each is going to.


def ranges(shards: Collection[int]) -> list[tuple[int, int]]:
    """Return the first and the last shard of each unbroken run."""
    numbered = groupby(enumerate(sorted(shards)), lambda pair: pair[1] - pair[0])
    return [(run[0], run[-1]) for run in ([shard for _, shard in group] for _, group in numbered)]


def as_text(shards: Collection[int]) -> str:
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in ranges(shards))


class RecordRow(NamedTuple):
    name: str
    value: str


class ShardTable(Table[RecordRow]):
    base_name = "django_snowflake_shard"
    columns = {"name": "VARCHAR(200) NOT NULL PRIMARY KEY", "value": "TEXT NOT NULL"}
    compared = ("value",)
    row_type = RecordRow
    command = "snowflake_shard"

    def _parse(self, text: str) -> tuple[int, frozenset[int]]:
        version, count, *held = text.split()
        require_format(f"The table {self.name}", version, FORMAT)
        bounds = (part.split("-") for part in "".join(held).split(",") if part)
        return int(count), frozenset(n for b in bounds for n in range(int(b[0]), int(b[-1]) + 1))

    def read(self) -> Record | None:
        values = dict(self.select().values())
        if "held" not in values:
            return None
        leaving = {int(k.split()[1]): v for k, v in values.items() if k.startswith("leaving ")}
        return Record(*self._parse(values["held"]), leaving)

    def directory(self) -> dict[str, tuple[int, frozenset[int]]]:
        rows = (row for row in self.select().values() if row.name.startswith("roster "))
        return {name.removeprefix("roster "): self._parse(text) for name, text in rows}

    def put(self, name: str, value: str, *, replace: bool = True) -> None:
        self.create()
        while not self.swap(self.row(name) if replace else None, RecordRow(name, value)):
            if not replace:
                return

    def put_shards(self, name: str, shards: Collection[int], *, replace: bool = True) -> None:
        self.put(name, f"{FORMAT} {len(shard_map())} {as_text(shards)}", replace=replace)

    def remove(self, name: str) -> None:
        self.session.write(f"DELETE FROM {self._quoted} WHERE name = %s", [name])


def directory_alias(fallback: str) -> str:
    config = conf.get()
    return config.lease_database if Database(config.lease_database).can_hold_tables else fallback


def read_record(alias: str) -> Record:
    """Return a database's record. On its first use, that is made from the settings."""
    with ShardTable.open(alias) as table:
        if record := table.read():
            return record
        mapped = shards_of(alias)
        with ShardTable.open(directory_alias(alias)) as directory_table:
            directory = directory_table.directory()
            if record := table.read():  # Another process was quicker.
                return record
            for other, (count, held) in directory.items():
                _check_count(other, count)
                if taken := held & mapped:
                    raise ShardError(
                        f'SNOWFLAKE["SHARDS"] puts the shards {as_text(taken)} in the database '
                        f"{alias!r}, which has no record of them, and they have been in one named "
                        f"{other!r}. {_ADVICE}"
                    )
            table.put_shards("held", mapped, replace=False)
            directory_table.put_shards(f"roster {alias}", mapped, replace=False)
    return read_record(alias)


_known: dict[tuple[str, object], tuple[float, Record]] = {}
_ADVICE = (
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
        if not Database(alias).can_hold_tables:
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
            f'but SNOWFLAKE["SHARDS"] looks there for {as_text(wanted)}. {_ADVICE}'
        )


def _check_count(alias: str, count: int) -> None:
    if count != len(shard_map()):
        raise ShardError(
            f"The database {alias!r} belongs to a project of {count} shards, but "
            f'SNOWFLAKE["SHARDS"] has {len(shard_map())}, which would look for rows in the wrong '
            "places. The number of shards can never change, so restore the setting."
        )
