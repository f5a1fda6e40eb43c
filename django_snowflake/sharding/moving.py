"""Moving a shard from one PostgreSQL database to another.

The databases' records say how far a move has come, and each step can be repeated. So a move that
is killed is simply run again. Its rows are never lost, because the source deletes them only once
the target's record, which is written after a verified copy, says that it has them.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import methodcaller
from typing import Any

from django.core.management import call_command
from django.db import connections

from .. import conf
from ..core.errors import ShardError
from ..postgres.maintenance import maintenance_session, run_locked
from ..workers.pool import open_pool
from ..workers.table import shard_row
from . import rows
from .inventory import missing_tables, shard_sql, sharded_models
from .keys import databases, shard_map
from .operations import OneShardFunction
from .record import RECHECK_SECONDS, ShardTable, directory_alias, ranges, read_record
from .routers import joining_database, set_to

_REFUSE = """
    CREATE OR REPLACE FUNCTION django_snowflake_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        RAISE 'The shard of this row of % is being moved, or has been moved.', TG_TABLE_NAME
        USING HINT = 'Wait for the move to end, and deploy the new SNOWFLAKE["SHARDS"].';
    END $$
"""


class Move:
    def __init__(self, shard: int, target: str, report: Callable[[str], None]) -> None:
        self.shard, self.target, self.report = shard, target, report
        if not 0 <= shard < len(shard_map()):
            raise ShardError(
                f"There is no shard {shard}. They go from 0 to {len(shard_map()) - 1}."
            )
        if target not in connections:
            raise ShardError(f"There is no database {target!r}. Add it to DATABASES.")
        self._check_engine(target)
        self.source = self._find_source()
        self._check_engine(self.source)

    @staticmethod
    def _check_engine(alias: str) -> None:
        connection = connections[alias]
        if connection.Database.__name__ != "psycopg":  # type: ignore[attr-defined]
            raise ShardError(
                f"A move needs PostgreSQL and psycopg 3 at both ends, which {alias!r} lacks."
            )

    def _find_source(self) -> str:
        """Find the shard by the databases' records, since the settings may have been changed."""
        with ShardTable.open(directory_alias(databases()[0])) as directory_table:
            listed = [alias for alias in directory_table.directory() if alias in connections]
        records = {}
        for alias in dict.fromkeys(listed):
            with ShardTable.open(alias) as table:
                records[alias] = table.read()
        leaving = [a for a, record in records.items() if record and self.shard in record.leaving]
        holding = [a for a, record in records.items() if record and self.shard in record.held]
        return next(iter(leaving + holding), shard_map()[self.shard])

    def run(self) -> None:
        with self._locked(self.source):
            record = read_record(self.source)
            going_to = record.leaving.get(self.shard)
            if record.count != len(shard_map()) or not (going_to or self.shard in record.held):
                raise ShardError(
                    "The records disagree with the settings. Run `snowflake_shard audit`."
                )
            if self.source == self.target:
                if going_to:
                    self._cancel(going_to)
                return
            if going_to not in (None, self.target):
                raise ShardError(
                    f"Shard {self.shard} is on its way to {going_to!r}. Finish that move, or "
                    f"cancel it with --to {self.source}."
                )
            rows.check_movable(self.source)
            with self._locked(self.target):
                if self.shard not in self._prepare_target():
                    rows.check_movable(self.target)
                    rows.check_same_rules(self.source, self.target)
                    self._stop_writes()
                    self._copy()
                    self._move_function(self.source, self.target)
                    self._set_held(self.target, held=True)
                self._clear_source()

    @contextmanager
    def _locked(self, alias: str) -> Iterator[None]:
        """Lock out other moves. The lock ends with the session, so a killed move leaves none."""
        with maintenance_session(alias) as cursor:
            cursor.execute("SELECT pg_try_advisory_lock(1936617335, 1)")
            if not cursor.fetchone()[0]:
                raise ShardError(
                    f"Another move is using the database {alias!r}, or both aliases name one "
                    "database. Wait for it, or choose another."
                )
            yield

    def _prepare_target(self) -> frozenset[int]:
        """Create the tables in the target, and return the shards that it holds."""
        self.report(f"Preparing {self.target}.")
        with ShardTable.open(self.target) as table:
            record = table.read()
        if record and record.count != len(shard_map()):
            raise ShardError(f"The database {self.target!r} belongs to another project.")
        with set_to(joining_database, self.target):
            call_command("migrate", database=self.target, verbosity=0, run_syncdb=True)
        # If it was migrated while it was not in SHARDS, its history claims tables that it lacks.
        with connections[self.target].schema_editor() as editor:
            missing: list[Any] = missing_tables(self.target)
            for model in (model for model in missing if model._meta.auto_created not in missing):
                editor.create_model(model)
        for model in sharded_models():
            wanted, found = (set(rows.columns(model, db)) for db in (self.source, self.target))
            if lacking := wanted - found:
                raise ShardError(
                    f"In {self.target!r}, {model._meta.db_table} lacks the column {min(lacking)}. "
                    "Bring both databases to the same schema."
                )
        return read_record(self.target).held

    def _stop_writes(self) -> None:
        self.report(f"Stopping writes to shard {self.shard}.")
        with ShardTable.open(self.source) as table:
            table.put(f"leaving {self.shard}", self.target)
        self._install_triggers(self.source)

    def _copy(self) -> None:
        with rows.unobserved(self.target) as target, connections[self.source].cursor() as source:
            for cursor in (source, target):
                cursor.execute(rows.SAME_TEXT)
            rows.delete(target, self.shard)  # What an earlier try may have left.
            copies = [rows.TableCopy(m, self.shard, source, target) for m in sharded_models()]
            for copy in copies:
                copy.run(self.report)
            counts = [copy.verify() for copy in copies]
            rows.check_foreign_keys(target)
            for copy, count in zip(copies, counts, strict=True):
                self.report(f"{copy.name}: {count:,} rows copied and verified.")
            # Until every process has learnt this, some may count the shard's rows in the source.
            self._set_held(self.source, held=False)
            time.sleep(RECHECK_SECONDS)

    def _move_function(self, source: str, target: str) -> None:
        if conf.get().layout.worker_bits:
            return
        function = OneShardFunction(self.shard)
        if function.is_installed(connections[target]):
            return
        function.uninstall(connections[source])
        with open_pool() as pool:  # In case a move was killed before it could do this.
            pool.release(shard_row(self.shard))
        function.install(connections[target])

    def _set_held(self, alias: str, *, held: bool) -> None:
        before = read_record(alias).held
        with ShardTable.open(alias) as table:
            table.put_shards("held", before | {self.shard} if held else before - {self.shard})

    def _clear_source(self) -> None:
        self._install_triggers(self.target)
        with ShardTable.open(directory_alias(self.target)) as directory_table:
            for alias in (self.target, self.source):
                directory_table.put_shards(f"roster {alias}", read_record(alias).held)
        self.report(f"Deleting shard {self.shard} from {self.source}.")
        self._delete(self.source)
        with ShardTable.open(self.source) as table:
            table.remove(f"leaving {self.shard}")

    def _cancel(self, other: str) -> None:
        with self._locked(other):
            if self.shard in read_record(other).held:
                raise ShardError(f"Shard {self.shard} has arrived. Finish with --to {other}.")
            self.report(f"Cancelling the move to {other}.")
            self._delete(other)
            self._move_function(other, self.source)
            self._set_held(self.source, held=True)
            self._install_triggers(self.source, reopening=self.shard)
            with ShardTable.open(self.source) as table:
                table.remove(f"leaving {self.shard}")

    def _delete(self, alias: str) -> None:
        with rows.unobserved(alias) as cursor:
            rows.delete(cursor, self.shard)
            rows.check_foreign_keys(cursor)

    def _install_triggers(self, alias: str, reopening: int | None = None) -> None:
        """Have a database refuse writes to any shard but its own, whatever map a process has.

        A table's lock waits for the transactions that have written to it.
        """
        record, connection = read_record(alias), connections[alias]
        writable = record.held - (record.leaving.keys() - {reopening})
        spans = ",".join(f"[{first},{last}]" for first, last in ranges(writable))
        with connection.cursor() as cursor:
            cursor.execute(_REFUSE)
        for model in sharded_models():
            table = rows.quoted_table(model, alias)
            statements = ";".join(
                f"CREATE OR REPLACE TRIGGER django_snowflake_{row} BEFORE {events} ON {table} "
                f"FOR EACH ROW WHEN (NOT {shard_sql(model, alias, f'{row}.')} <@ "
                f"'{{{spans}}}'::int8multirange "
                f"AND current_setting('{rows.MOVING}', true) IS DISTINCT FROM 'on') "
                "EXECUTE FUNCTION django_snowflake_refuse()"
                for row, events in (("NEW", "INSERT OR UPDATE"), ("OLD", "UPDATE OR DELETE"))
            )
            replace = methodcaller("execute", statements)
            run_locked(connection, [table], "SHARE ROW EXCLUSIVE", replace, self.report)
