"""The chosen columns in groups that have to be swapped together, and what is in their way."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from django.db import DatabaseError, ProgrammingError, transaction
from django.db.backends.utils import CursorWrapper

from ..core.errors import SnowflakeError
from ..postgres.maintenance import silence_triggers
from . import catalog
from .catalog import PREFIX, SNAPSHOT_INDEX, Column, Dependent, shadow_name
from .obstacles import obstacles
from .selection import ColumnId

_REHEARSAL = "pg_temp.snowflake_rehearsal"


@dataclass
class Group:
    places: set[ColumnId]
    columns: list[Column]
    dependents: list[Dependent]
    on_shadows: dict[str, str] = field(default_factory=dict)  # Each dependent's new definition.

    @cached_property
    def tables(self) -> dict[str, list[Column]]:
        names = dict.fromkeys(column.table for column in self.columns)
        return {name: [each for each in self.columns if each.table == name] for name in names}

    @property
    def locked_tables(self) -> set[str]:
        ends = (table for each in self.dependents for table in (each.table, each.target))
        return {*self.tables, *filter(None, ends)}

    def proof(self, table: str) -> str:
        """Return the name of the check that a table's shadows equal their columns."""
        return shadow_name("proof", [(each.name, each.not_null) for each in self.tables[table]])


class Plan:
    """Making one changes nothing."""

    def __init__(
        self, cursor: CursorWrapper, places: Collection[ColumnId], allowed_triggers: Collection[str]
    ) -> None:
        self.cursor, self.allowed_triggers = cursor, allowed_triggers
        self.groups = [Group(part, *catalog.read(cursor, part)) for part in self._connected(places)]
        self.refusals = obstacles(cursor, places, allowed_triggers) if places else []
        if not self.refusals:
            for group in self.groups:
                self._rehearse(group)
            self._rehearse_trigger_functions()
            self._refuse_leftovers()

    def _connected(self, places: Collection[ColumnId]) -> list[set[ColumnId]]:
        """Group the columns: those of one table go together, as do both ends of a foreign key."""
        self.cursor.execute(
            "SELECT conrelid, own, confrelid, other FROM pg_constraint, "
            "unnest(conkey, confkey) pair(own, other) WHERE contype = 'f'"
        )
        linked = {place.table: {place.table} for place in places}
        for table, own, target, other in self.cursor.fetchall():
            if {table, target} <= linked.keys() and {(table, own), (target, other)} & {*places}:
                merged = linked[table] | linked[target]
                linked |= dict.fromkeys(merged, merged)
        parts = sorted({tuple(sorted(tables)) for tables in linked.values()})
        return [{place for place in places if place.table in tables} for tables in parts]

    def _rehearse(self, group: Group) -> None:
        """Have PostgreSQL word each definition for the shadows, on an empty copy of its table."""
        cursor = self.cursor
        for table, columns in group.tables.items():
            own = [d for d in group.dependents if d.table == table and not d.target]
            try:
                with transaction.atomic(cursor.db.alias):
                    silence_triggers(cursor, [table])
                    group.on_shadows |= self._reworded(table, columns, own)
                    transaction.set_rollback(True, cursor.db.alias)
            except SnowflakeError as error:
                self.refusals.append(str(error))
        shadows = {(column.table, column.name): column.shadow for column in group.columns}
        for key in (each for each in group.dependents if each.target):
            own_names, other_names = (
                ", ".join(shadows.get((table, name), name) for name in names)
                for table, names in ((key.table, key.columns), (key.target, key.target_columns))
            )
            group.on_shadows[key.shadow] = (
                f"FOREIGN KEY ({own_names}) REFERENCES {key.target} ({other_names}){key.definition}"
            )

    def _reworded(self, table: str, columns: list[Column], own: list[Dependent]) -> dict[str, str]:
        cursor, change = self.cursor, f"ALTER TABLE {_REHEARSAL}"
        cursor.execute(f"CREATE TABLE {_REHEARSAL} (LIKE {table})")
        for column in columns:
            cursor.execute(
                f"{change} DROP IF EXISTS {column.shadow}, ALTER {column.name} TYPE bigint"
            )
        for each in own:
            try:
                cursor.execute(
                    f"{change} ADD CONSTRAINT {each.shadow} {each.definition}"
                    if each.kind == "CHECK"
                    else f"CREATE INDEX {each.shadow} ON {_REHEARSAL} {each.definition}"
                )
            except DatabaseError as error:
                raise SnowflakeError(
                    f"{each.name} of {table} cannot be built on 64-bit columns "
                    f"({str(error).splitlines()[0]}). Drop it, or make it fit."
                ) from None
        for column in columns:
            cursor.execute(f"{change} RENAME {column.name} TO {column.shadow}")
        cursor.execute(
            "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint "
            f"WHERE conrelid = '{_REHEARSAL}'::regclass AND contype = 'c' UNION ALL "
            "SELECT relname, substring(pg_get_indexdef(oid) FROM 'USING .*') FROM pg_class "
            f"JOIN pg_index ON indexrelid = oid WHERE indrelid = '{_REHEARSAL}'::regclass"
        )
        definitions = dict(cursor.fetchall())
        for each in own:
            if re.search(rf"{PREFIX}\w+\)::(integer|smallint)", definitions[each.shadow]):
                raise SnowflakeError(
                    f"{each.name} of {table} casts a column to 32 bits, and so would refuse "
                    "larger keys. Drop it, and create it again afterwards."
                )
        return definitions

    def _rehearse_trigger_functions(self) -> None:
        """Try to give each table's owner a function, which takes several kinds of privilege."""
        cursor = self.cursor
        for schema, owner in sorted({(c.schema, c.owner) for g in self.groups for c in g.columns}):
            function = f"{schema}.{shadow_name('rehearsal')}()"
            try:
                with transaction.atomic(cursor.db.alias):
                    cursor.execute(
                        f"CREATE FUNCTION {function} RETURNS trigger LANGUAGE plpgsql AS "
                        f"'BEGIN END'; ALTER FUNCTION {function} OWNER TO {owner}"
                    )
                    transaction.set_rollback(True, cursor.db.alias)
            except ProgrammingError as error:
                self.refusals.append(
                    f"This role cannot create a function for {owner} in the schema {schema} "
                    f"({str(error).splitlines()[0]}). Run the command as {owner}, which needs "
                    "CREATE on that schema."
                )

    def _refuse_leftovers(self) -> None:
        """Refuse what an earlier run built for another plan, which would outlast the swap."""
        built = catalog.built(self.cursor)
        for group in self.groups:
            planned = {SNAPSHOT_INDEX, *(column.shadow for column in group.columns)}
            planned |= {each.shadow for each in group.dependents} | {
                *map(group.proof, group.tables)
            }
            self.refusals += {
                f"An earlier run had other plans for {each.table}. Run it with --cancel first."
                for each in built
                if each.table in group.tables and each.name not in planned
            }

    def sizes(self) -> list[tuple[str, str, int, int, int]]:
        """List each table with its columns, its rows, its bytes, and the bytes that it may gain."""
        found = []
        for group in self.groups:
            for table, columns in group.tables.items():
                self.cursor.execute(f"SELECT count(*) FROM {table}")
                (rows,) = self.cursor.fetchone()
                self.cursor.execute(
                    "SELECT pg_relation_size(t), pg_indexes_size(t), pg_total_relation_size(t) "
                    "FROM to_regclass(%s) t",
                    [table],
                )
                heap, indexes, total = self.cursor.fetchone()
                # Each row is written again, a little wider and into every index, before the new
                # indexes are built.
                room = heap + 2 * indexes + 12 * rows * len(columns)
                found.append((table, ", ".join(each.name for each in columns), rows, total, room))
        return found
