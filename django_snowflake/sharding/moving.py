"""Moving a shard from one PostgreSQL database to another.

The databases' records say how far a move has come, and each step can be repeated. So a move that
is killed is simply run again. Its rows are never lost, because the source deletes them only once
the target's record, which is written after a verified copy, says that it has them.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.core.management import call_command
from django.db import connections, models, transaction
from django.db.backends.utils import CursorWrapper

from .. import conf
from ..core.errors import ShardError
from ..leases.pool import open_pool
from ..leases.table import shard_row
from .inventory import missing_tables, shard_sql, sharded_models
from .keys import databases, shard_map
from .operations import OneShardFunction
from .record import RECHECK_SECONDS, ranges, read_record, record_table, roster_alias
from .routers import joining_database

PROGRESS_SECONDS = 2
_MOVING = "django_snowflake.moving"  # A session with this setting passes the triggers.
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
        """By the records and not by the settings, which may have been changed already."""
        with record_table(roster_alias(databases()[0])) as keeper:
            listed = [alias for alias in keeper.roster() if alias in connections]
        records = {}
        for alias in dict.fromkeys(listed):
            with record_table(alias) as table:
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
            with self._locked(self.target):
                if self.shard not in self._prepare_target():
                    self._stop_writes()
                    self._copy()
                    self._move_function(self.source, self.target)
                    self._set_held(self.target, held=True)
                self._clear_source()

    @contextmanager
    def _locked(self, alias: str) -> Iterator[None]:
        """The lock is the session's, so a move that is killed leaves none behind."""
        with connections[alias].cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_lock(1936617335, 1)")
            if not cursor.fetchone()[0]:
                raise ShardError(
                    f"Another move is using the database {alias!r}, or both aliases name one "
                    "database. Wait for it, or choose another."
                )
        try:
            yield
        finally:
            connections[alias].close()

    def _prepare_target(self) -> frozenset[int]:
        """Returns the shards that it holds."""
        self.report(f"Preparing {self.target}.")
        with record_table(self.target) as table:
            record = table.read()
        if record and record.count != len(shard_map()):
            raise ShardError(f"The database {self.target!r} belongs to another project.")
        token = joining_database.set(self.target)
        try:
            call_command("migrate", database=self.target, verbosity=0, run_syncdb=True)
        finally:
            joining_database.reset(token)
        # If it was migrated while it was not in SHARDS, its history claims tables that it lacks.
        with connections[self.target].schema_editor() as editor:
            missing: list[Any] = missing_tables(self.target)
            for model in (model for model in missing if model._meta.auto_created not in missing):
                editor.create_model(model)
        for model in sharded_models():
            if lacking := set(_columns(model, self.source)) - set(_columns(model, self.target)):
                raise ShardError(
                    f"In {self.target!r}, {model._meta.db_table} lacks the column {min(lacking)}. "
                    "Bring both databases to the same schema."
                )
        return read_record(self.target).held

    def _stop_writes(self) -> None:
        self.report(f"Stopping writes to shard {self.shard}.")
        with record_table(self.source) as table:
            table.put(f"leaving {self.shard}", self.target)
        _install_triggers(self.source)

    def _copy(self) -> None:
        with _moving(self.target) as target, connections[self.source].cursor() as source:
            self._delete(target, self.target)  # What an earlier try may have left.
            for model in sharded_models():
                self._copy_table(model, source, target)
            connections[self.target].check_constraints()
            # Until every process has learnt this, some may count the shard's rows in the source.
            self._set_held(self.source, held=False)
            time.sleep(RECHECK_SECONDS)

    def _copy_table(
        self, model: type[models.Model], source: CursorWrapper, target: CursorWrapper
    ) -> None:
        name, quote = model._meta.db_table, connections[self.source].ops.quote_name
        columns = ", ".join(map(quote, _columns(model, self.source)))
        shard = shard_sql(model, self.source)
        rows = f"SELECT {columns} FROM {quote(name)} WHERE {shard} = {self.shard}"
        told_at = time.monotonic()
        with (
            source.copy(f"COPY ({rows}) TO STDOUT") as reading,
            target.copy(f"COPY {quote(name)} ({columns}) FROM STDIN") as writing,
        ):
            for count, row in enumerate(reading, 1):
                writing.write(row)
                if time.monotonic() > told_at + PROGRESS_SECONDS:
                    told_at = time.monotonic()
                    self.report(f"{name}: {count:,} rows so far.")
        checksum = (
            "SELECT count(*), sum(('x' || left(md5(r::text), 16))::bit(64)::bigint) "
            f"FROM ({rows}) r"
        )
        source.execute(checksum)
        target.execute(checksum)
        if (expected := source.fetchone()) != target.fetchone():
            raise ShardError(
                f"The copy of {name} differs from the original, so it was undone. Compare the "
                "columns' types and the triggers in both databases, and run the move again."
            )
        self.report(f"{name}: {expected[0]:,} rows copied and verified.")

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
        with record_table(alias) as table:
            table.put_shards("held", before | {self.shard} if held else before - {self.shard})

    def _clear_source(self) -> None:
        _install_triggers(self.target)
        with record_table(roster_alias(self.target)) as keeper:
            for alias in (self.target, self.source):
                keeper.put_shards(f"roster {alias}", read_record(alias).held)
        self.report(f"Deleting shard {self.shard} from {self.source}.")
        with _moving(self.source) as cursor:
            self._delete(cursor, self.source)
        with record_table(self.source) as table:
            table.remove(f"leaving {self.shard}")

    def _cancel(self, other: str) -> None:
        with self._locked(other):
            if self.shard in read_record(other).held:
                raise ShardError(f"Shard {self.shard} has arrived. Finish with --to {other}.")
            self.report(f"Cancelling the move to {other}.")
            with _moving(other) as cursor:
                self._delete(cursor, other)
            self._move_function(other, self.source)
            self._set_held(self.source, held=True)
            _install_triggers(self.source, reopening=self.shard)
            with record_table(self.source) as table:
                table.remove(f"leaving {self.shard}")

    def _delete(self, cursor: CursorWrapper, alias: str) -> None:
        for model in sharded_models():
            table = connections[alias].ops.quote_name(model._meta.db_table)
            cursor.execute(f"DELETE FROM {table} WHERE {shard_sql(model, alias)} = {self.shard}")


@contextmanager
def _moving(alias: str) -> Iterator[CursorWrapper]:
    with transaction.atomic(alias), connections[alias].cursor() as cursor:
        cursor.execute(f"SET LOCAL {_MOVING} = on")
        cursor.execute("SET LOCAL synchronous_commit = on")
        yield cursor


def _columns(model: type[models.Model], alias: str) -> list[str]:
    """The table's real columns. A many-to-many table's key is a counter, and is given anew."""
    with connections[alias].cursor() as cursor:
        cursor.execute(
            "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 "
            "AND NOT attisdropped AND attgenerated = '' ORDER BY attnum",
            [connections[alias].ops.quote_name(model._meta.db_table)],
        )
        counter = model._meta.pk.column if model._meta.auto_created else None
        return [name for (name,) in cursor.fetchall() if name != counter]


def _install_triggers(alias: str, reopening: int | None = None) -> None:
    """Have a database refuse writes to any shard but its own, whatever map a process has.

    Replacing a table's trigger waits for the transactions that have written to it.
    """
    record = read_record(alias)
    writable = record.held - (record.leaving.keys() - {reopening})
    spans = ",".join(f"[{first},{last}]" for first, last in ranges(writable))
    with connections[alias].cursor() as cursor:
        cursor.execute(_REFUSE)
        for model in sharded_models():
            table = connections[alias].ops.quote_name(model._meta.db_table)
            for row, events in (("NEW", "INSERT OR UPDATE"), ("OLD", "UPDATE OR DELETE")):
                cursor.execute(
                    f"CREATE OR REPLACE TRIGGER django_snowflake_{row} BEFORE {events} ON {table} "
                    f"FOR EACH ROW WHEN (NOT {shard_sql(model, alias, f'{row}.')} <@ "
                    f"'{{{spans}}}'::int8multirange "
                    f"AND current_setting('{_MOVING}', true) IS DISTINCT FROM 'on') "
                    "EXECUTE FUNCTION django_snowflake_refuse()"
                )
