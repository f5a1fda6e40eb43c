"""Building 64-bit shadows of a group of columns, and swapping them in.

The catalog says how far a run has come, and each step can be repeated. Until the swap, which is one
transaction, no column or constraint of the project's is changed.
"""

import time
from collections.abc import Collection, Iterable
from functools import partial

from django.db import IntegrityError
from django.db.backends.utils import CursorWrapper

from ..core.errors import SnowflakeError
from ..postgres.maintenance import Report, run_locked, silence_triggers
from . import catalog
from .catalog import PREFIX, SNAPSHOT_INDEX, TRIGGER, Column, Dependent, shadow_name
from .obstacles import obstacles
from .plan import Group, Plan

PAGES_AT_A_TIME = 16  # Writers may wait for these rows.
PROGRESS_SECONDS = 2


class Widening:
    def __init__(self, plan: Plan, group: Group, report: Report) -> None:
        self._cursor, self._group, self._report = plan.cursor, group, report
        self._allowed_triggers = plan.allowed_triggers
        self._is_valid = {
            (each.table, each.name): each.is_valid for each in catalog.built(plan.cursor)
        }

    def run(self) -> None:
        group = self._group
        for table, columns in group.tables.items():
            if (table, group.proof(table)) not in self._is_valid:
                self._add_shadows(table, columns)
            if not self._is_valid.get((table, group.proof(table))):
                self._fill(table, columns)
                self._prove(table)
        for each in group.dependents:  # The indexes come first, and foreign keys need them.
            if not self._is_valid.get((each.table, each.shadow)):
                self._report(f"{each.table}: building {each.name} again.")
                (self._build_index if "INDEX" in each.kind else self._build_constraint)(each)
        self._outwait_old_snapshots()
        for table in group.tables:
            self._cursor.execute(f"ANALYZE {table}")
        run_locked(
            self._cursor.db,
            group.locked_tables,
            "ACCESS EXCLUSIVE",
            self._swap,
            self._report,
            prepare=self._prepare_swap,
        )
        self._report(f"Swapped in: {', '.join(group.tables)}.")

    def _add_shadows(self, table: str, columns: list[Column]) -> None:
        function = f"{columns[0].schema}.{shadow_name(table)}()"
        copies = "".join(f"NEW.{each.shadow} := NEW.{each.name}; " for each in columns)
        body = self._cursor.db.ops.compose_sql("%s", [f"BEGIN {copies}RETURN NEW; END"])
        # Once this is validated, SET NOT NULL need not read the table.
        equal = " AND ".join(
            f"{each.shadow} IS NOT NULL AND {each.shadow} = {each.name}"
            if each.not_null
            else f"{each.shadow} IS NOT DISTINCT FROM {each.name}"
            for each in columns
        )
        statements = [
            *(f"ALTER TABLE {table} ADD {each.shadow} bigint" for each in columns),
            f"CREATE OR REPLACE FUNCTION {function} RETURNS trigger LANGUAGE plpgsql AS {body}",
            # The table's owner may have to finish what a superuser began.
            f"ALTER FUNCTION {function} OWNER TO {columns[0].owner}",
            f'CREATE TRIGGER "{TRIGGER}" BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW '
            f"EXECUTE FUNCTION {function}",
            f'ALTER TABLE {table} ENABLE ALWAYS TRIGGER "{TRIGGER}"',
            f"ALTER TABLE {table} ADD CONSTRAINT {self._group.proof(table)} "
            f"CHECK ({equal}) NOT VALID",
        ]
        _locked(self._cursor, [table], "ACCESS EXCLUSIVE", statements, self._report)

    def _fill(self, table: str, columns: list[Column]) -> None:
        """Copy the existing rows. Those written from now on are copied by the trigger."""
        self._cursor.execute(
            "SELECT pg_relation_size(%s) / current_setting('block_size')::int", [table]
        )
        (pages,), told_at = self._cursor.fetchone(), float("-inf")
        copies = ", ".join(f"{each.shadow} = {each.name}" for each in columns)
        differs = " OR ".join(f"{each.shadow} IS DISTINCT FROM {each.name}" for each in columns)

        def fill(first: int, cursor: CursorWrapper) -> None:
            silence_triggers(cursor, [table])
            cursor.execute(
                f"UPDATE {table} SET {copies} WHERE ctid >= '({first},0)' "
                f"AND ctid < '({first + PAGES_AT_A_TIME},0)' AND ({differs})"
            )

        for first in range(0, pages, PAGES_AT_A_TIME):
            if time.monotonic() > told_at + PROGRESS_SECONDS:
                told_at = time.monotonic()
                self._report(f"{table}: {first / pages:.0%} copied.")
            run_locked(self._cursor.db, [table], None, partial(fill, first), self._report)

    def _prove(self, table: str) -> None:
        try:
            self._cursor.execute(
                f"ALTER TABLE {table} VALIDATE CONSTRAINT {self._group.proof(table)}"
            )
        except IntegrityError:
            raise SnowflakeError(
                f"Some rows of {table} were not copied, as happens if the table is repacked "
                "meanwhile. Nothing was swapped. Run the command again."
            ) from None
        self._report(f"{table}: copied, and proved equal.")

    def _build_index(self, index: Dependent) -> None:
        cursor, definition = self._cursor, self._group.on_shadows[index.shadow]
        cursor.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {index.schema}.{index.shadow}")
        cursor.execute("SELECT set_config('default_tablespace', %s, false)", [index.tablespace])
        cursor.execute(
            f"CREATE {index.kind} CONCURRENTLY {index.shadow} ON {index.table} {definition}"
        )

    def _build_constraint(self, old: Dependent) -> None:
        change, definition = f"ALTER TABLE {old.table}", self._group.on_shadows[old.shadow]
        if (old.table, old.shadow) not in self._is_valid:
            add = f"{change} ADD CONSTRAINT {old.shadow} {definition.removesuffix(' NOT VALID')}"
            mode = "SHARE ROW EXCLUSIVE" if old.target else "ACCESS EXCLUSIVE"
            tables = {old.table, old.target or old.table}
            _locked(self._cursor, tables, mode, [f"{add} NOT VALID"], self._report)
        if not definition.endswith(" NOT VALID"):
            self._cursor.execute(f"{change} VALIDATE CONSTRAINT {old.shadow}")

    def _outwait_old_snapshots(self) -> None:
        """Wait for each snapshot from before the copy, which would see the shadows as NULL.

        A concurrent index build ends with just that wait, and needs no right to see other sessions.
        """
        self._report("Waiting for any transaction that began before the copy ended.")
        column = self._group.columns[0]
        drop = f"DROP INDEX CONCURRENTLY IF EXISTS {column.schema}.{SNAPSHOT_INDEX}"
        self._cursor.execute(drop)
        self._cursor.execute("RESET default_tablespace")
        self._cursor.execute(
            f"CREATE INDEX CONCURRENTLY {SNAPSHOT_INDEX} ON {column.table} ({column.shadow}) "
            "WHERE false"
        )
        self._cursor.execute(drop)

    def _prepare_swap(self, cursor: CursorWrapper) -> None:
        """Do the slow reading of the catalog, while writers still go on."""
        group = self._group
        # Whatever has been added to a column since the plan was made would be dropped with it.
        has_changed = catalog.read(cursor, group.places) != (group.columns, group.dependents)
        if has_changed or obstacles(cursor, group.places, self._allowed_triggers):
            raise SnowflakeError(
                f"The schema around {', '.join(group.tables)} has changed meanwhile, so nothing "
                "was swapped there. Run the command again."
            )
        self._trigger_statements = _forgetting_triggers(cursor, group.tables)

    def _swap(self, cursor: CursorWrapper) -> None:
        group = self._group
        keys = [each for each in group.dependents if each.target]
        statements = [f"ALTER TABLE {each.table} DROP CONSTRAINT {each.name}" for each in keys]
        statements += self._trigger_statements
        for table, columns in group.tables.items():
            statements += _replacing(cursor, table, columns)
        for each in group.dependents:
            statements.append(
                f"ALTER INDEX {each.schema}.{each.shadow} RENAME TO {each.name}"
                if "INDEX" in each.kind
                else f"ALTER TABLE {each.table} RENAME CONSTRAINT {each.shadow} TO {each.name}"
            )
            statements += each.finish
        cursor.execute(";".join(statements))


def _replacing(cursor: CursorWrapper, table: str, columns: list[Column]) -> list[str]:
    """Return SQL that puts a table's shadows in the places of its columns."""
    change, before, after = f"ALTER TABLE {table}", [], []
    for column in columns:
        if name := column.not_null_name:  # Either way, this comes while the proof is still there.
            before.append(f"{change} ADD CONSTRAINT {column.shadow} NOT NULL {column.shadow}")
            after.append(f"{change} RENAME CONSTRAINT {column.shadow} TO {name}")
        elif column.not_null:
            before.append(f"{change} ALTER {column.shadow} SET NOT NULL")
        after.append(f"{change} RENAME {column.shadow} TO {column.name}")
        if column.sequence:  # This also keeps nextval() waiting, so the position read below holds.
            cursor.execute(f"ALTER SEQUENCE {column.sequence} AS bigint")
        if column.identity:
            after += _same_identity(cursor, column)
        elif column.sequence:
            before.append(f"ALTER SEQUENCE {column.sequence} OWNED BY {table}.{column.shadow}")
        after += column.finish
    return [*before, *(f"{change} DROP {column.name}" for column in columns), *after]


def _same_identity(cursor: CursorWrapper, column: Column) -> list[str]:
    """Return SQL for a new identity that continues the old one, which cannot be moved."""
    cursor.execute(f"SELECT last_value, is_called FROM {column.sequence}")
    position = cursor.fetchone()
    cursor.execute(
        "SELECT concat('START ', seqstart, ' INCREMENT ', seqincrement, ' MINVALUE ', seqmin, "
        "' MAXVALUE ', seqmax, ' CACHE ', seqcache, CASE WHEN seqcycle THEN ' CYCLE' END) "
        "FROM pg_sequence WHERE seqrelid = %s::regclass",
        [column.sequence],
    )
    return [
        f"ALTER TABLE {column.table} ALTER {column.name} ADD GENERATED {column.identity} AS "
        f"IDENTITY (SEQUENCE NAME {column.sequence} {cursor.fetchone()[0]})",
        cursor.db.ops.compose_sql("SELECT setval(%s, %s, %s)", [column.sequence, *position]),
    ]


def cancel(cursor: CursorWrapper, report: Report) -> list[str]:
    """Take back all that has not been swapped in. Returns the tables that had shadows."""
    found = catalog.built(cursor)
    for key in (each for each in found if each.target):
        drop = f"ALTER TABLE {key.table} DROP CONSTRAINT {key.name}"
        _locked(cursor, {key.table, str(key.target)}, "ACCESS EXCLUSIVE", [drop], report)
    shadows = [each for each in found if each.kind == "COLUMN"]
    tables = list(dict.fromkeys(each.table for each in shadows))
    for table in tables:  # A column takes its indexes and checks with it.
        drops = [f"ALTER TABLE {table} DROP {each.name}" for each in shadows if each.table == table]
        statements = _forgetting_triggers(cursor, [table]) + drops
        _locked(cursor, [table], "ACCESS EXCLUSIVE", statements, report)
    return tables


def _forgetting_triggers(cursor: CursorWrapper, tables: Iterable[str]) -> list[str]:
    """Return SQL that drops our triggers, and makes sessions compile functions again.

    A session that has run a function remembers the type of NEW.id, and fails if that changes.
    """
    cursor.execute(
        f"""
        SELECT concat('DROP FUNCTION ', tgfoid::regprocedure, ' CASCADE') FROM pg_trigger
        WHERE tgrelid = ANY(%(tables)s::regclass[]) AND tgname = '{TRIGGER}'
        UNION SELECT concat('ALTER ROUTINE ', p.oid::regprocedure, ' SECURITY ',
            CASE WHEN prosecdef THEN 'DEFINER' ELSE 'INVOKER' END)
        FROM pg_class t, pg_proc p JOIN pg_language l ON l.oid = prolang
        WHERE t.oid = ANY(%(tables)s::regclass[]) AND lanname = 'plpgsql'
        AND proname !~ '^{PREFIX}' AND pg_has_role(proowner, 'USAGE') AND (
            strpos(lower(prosrc), lower(relname)) > 0 OR reltype = ANY(proargtypes)
            OR p.oid IN (SELECT tgfoid FROM pg_trigger WHERE tgrelid = t.oid)
        )
        """,
        {"tables": list(tables)},
    )
    return [statement for (statement,) in cursor.fetchall()]


def _locked(
    cursor: CursorWrapper, tables: Collection[str], mode: str, statements: list[str], report: Report
) -> None:
    run_locked(cursor.db, tables, mode, lambda own: own.execute(";".join(statements)), report)
