"""Copying, comparing and deleting the rows of one shard, unseen by the project's triggers."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import connections, models, transaction
from django.db.backends.utils import CursorWrapper

from ..core.errors import ShardError
from ..postgres.maintenance import (
    IS_PLAIN_CONSTRAINT,
    OUR_TRIGGERS,
    silence_triggers,
    unusual_tables,
)
from .inventory import shard_sql, sharded_models

PROGRESS_SECONDS = 2
MOVING = "django_snowflake.moving"  # A session with this setting passes our own triggers.

# For each foreign key from or to some tables, a query for a row that it would not allow.
_ORPHAN_QUERIES = """
    SELECT conname, format(
        'SELECT 1 FROM %%s a WHERE ROW(%%s) IS NOT NULL AND NOT EXISTS '
        '(SELECT FROM %%s b WHERE ROW(%%2$s) = ROW(%%4$s)) LIMIT 1',
        conrelid::regclass, string_agg(format('a.%%I', a.attname), ', '),
        confrelid::regclass, string_agg(format('b.%%I', b.attname), ', ')
    )
    FROM pg_constraint, unnest(conkey, confkey) pair(own, other), pg_attribute a, pg_attribute b
    WHERE contype = 'f' AND convalidated AND conparentid = 0
    AND ARRAY[conrelid, confrelid] && %s::regclass[]::oid[]
    AND (a.attrelid, a.attnum, b.attrelid, b.attnum) = (conrelid, own, confrelid, other)
    GROUP BY conname, conrelid, confrelid
"""

# A table may have what is listed here, and nothing else.
_OBSTACLES = f"""
    WITH tables AS (SELECT *, oid::regclass AS tbl FROM pg_class WHERE oid = ANY(%s::regclass[]))
    SELECT tbl || ' has row-level security' FROM tables WHERE relrowsecurity
    UNION SELECT tbl || ' is unlogged' FROM tables WHERE relpersistence <> 'p'
    UNION SELECT tbl || ' is in the publication ' || pubname FROM tables JOIN pg_publication_tables
        ON (to_regnamespace(quote_ident(schemaname)), tablename) = (relnamespace, relname)
    UNION SELECT 'the ' || pg_describe_object(classid, objid, objsubid) || ' depends on ' || tbl
        FROM tables JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, tables.oid)
        WHERE classid <> ALL('{{pg_attrdef, pg_class, pg_constraint, pg_proc, pg_rewrite,
            pg_statistic_ext, pg_trigger, pg_type}}'::regclass[])
    UNION SELECT tbl || ' has the constraint ' || conname || ', ' || pg_get_constraintdef(c.oid)
        FROM tables JOIN pg_constraint c ON tables.oid IN (conrelid, confrelid)
        WHERE NOT CASE WHEN contype IN ('c', 'n', 't') THEN true
            -- Silencing the project's triggers also turns off the check of a deferrable one.
            WHEN contype IN ('p', 'u', 'x') THEN NOT condeferrable
                OR current_setting('session_replication_role') <> 'replica'
            -- As Django makes it. Another would stop the delete, or spread it to other shards.
            ELSE {IS_PLAIN_CONSTRAINT} AND condeferred AND confdeltype = 'a' END
    UNION SELECT conrelid::regclass || ' refers to sharded rows by the foreign key ' || conname
            || ', but is no sharded model and would stay behind'
        FROM pg_constraint WHERE confrelid IN (SELECT oid FROM tables)
        AND conrelid NOT IN (SELECT oid FROM tables)
    UNION SELECT tbl || '.' || attname || ' holds OIDs, which mean nothing in another database'
        FROM tables JOIN pg_attribute ON attrelid = tables.oid AND attnum > 0
        JOIN pg_type t ON t.oid = atttypid WHERE 'oid'::regtype IN (t.oid, typbasetype, typelem)
    UNION SELECT tbl || '.' || attname || ' counts with ' || seqrelid::regclass
            || ', a sequence that it does not own'
        FROM tables JOIN pg_attrdef d ON adrelid = tables.oid
        JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        JOIN pg_depend ON (classid, objid) = ('pg_attrdef'::regclass, d.oid)
        JOIN pg_sequence ON (refclassid, refobjid) = ('pg_class'::regclass, seqrelid)
        WHERE seqrelid IS DISTINCT FROM pg_get_serial_sequence(tbl::text, attname)::regclass
    UNION SELECT 'this role lacks SELECT or UPDATE on the sequence ' || seqrelid::regclass
        FROM tables JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, tables.oid)
        JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
        WHERE NOT has_sequence_privilege(seqrelid, 'SELECT')
        OR NOT has_sequence_privilege(seqrelid, 'UPDATE')
    ORDER BY 1
"""
# What makes a table refuse or change a row. The target has to have all that the source has.
_RULES = f"""
    SELECT indrelid::regclass || ': a unique index ' || substring(pg_get_indexdef(indexrelid)
        FROM 'USING .*') FROM pg_index WHERE indisunique AND indrelid = ANY(%(tables)s::regclass[])
    UNION SELECT conrelid::regclass || ': ' || pg_get_constraintdef(oid) FROM pg_constraint
        WHERE contype IN ('c', 'x') AND conrelid = ANY(%(tables)s::regclass[])
    UNION SELECT tgrelid::regclass || ': the trigger ' || tgname FROM pg_trigger
        WHERE NOT tgisinternal AND tgname !~ '{OUR_TRIGGERS}'
        AND tgrelid = ANY(%(tables)s::regclass[])
"""
# COPY and the checksums both work on text, which has to be exact and the same at both ends.
SAME_TEXT = (
    "SET extra_float_digits = 3; SET TimeZone = 'UTC'; SET DateStyle = 'ISO, MDY'; "
    "SET IntervalStyle = postgres; SET bytea_output = hex"
)


def quoted_table(model: type[models.Model], alias: str) -> str:
    return connections[alias].ops.quote_name(model._meta.db_table)


@contextmanager
def unobserved(alias: str) -> Iterator[CursorWrapper]:
    """Open a transaction whose writes fire no trigger. End it with check_foreign_keys()."""
    with transaction.atomic(alias), connections[alias].cursor() as cursor:
        cursor.execute(f"SET LOCAL {MOVING} = on")
        cursor.execute("SET LOCAL synchronous_commit = on")
        silence_triggers(cursor, _tables(cursor))
        yield cursor


def check_movable(alias: str) -> None:
    """Raise unless all that the catalog shows about the sharded tables is known to be safe."""
    with connections[alias].cursor() as cursor:
        obstacles = unusual_tables(cursor, _tables(cursor))
    if not obstacles:
        with unobserved(alias) as cursor:
            cursor.execute(_OBSTACLES, [_tables(cursor)])
            obstacles = [text for (text,) in cursor.fetchall()]
    if obstacles:
        raise ShardError(
            f"A move cannot be sure to keep every row in {alias!r}: {'; '.join(obstacles)}. No row "
            "was changed. Change that, or spread these tables with Citus instead."
        )


def check_same_rules(source: str, target: str) -> None:
    rules = []
    for alias in (source, target):
        with connections[alias].cursor() as cursor:
            cursor.execute(_RULES, {"tables": _tables(cursor)})
            rules.append({rule for (rule,) in cursor.fetchall()})
    if missing := sorted(rules[0] - rules[1]):
        raise ShardError(
            f"{target!r} lacks what {source!r} has ({'; '.join(missing)}). No row was changed. "
            "Bring both databases to the same schema."
        )


def check_foreign_keys(cursor: CursorWrapper) -> None:
    cursor.db.check_constraints()
    cursor.execute("SHOW session_replication_role")
    if cursor.fetchone()[0] != "replica":
        return
    # PostgreSQL checks them with triggers of its own, which have been silenced with the others.
    cursor.execute(_ORPHAN_QUERIES, [_tables(cursor)])
    for name, query in cursor.fetchall():
        cursor.execute(query)
        if cursor.fetchone():
            raise ShardError(
                f"In {cursor.db.alias!r}, the move would break the foreign key {name}, since a row "
                "is related to one outside its shard. Fix that, and run the move again."
            )


def _tables(cursor: CursorWrapper) -> list[str]:
    return [quoted_table(model, cursor.db.alias) for model in sharded_models()]


def delete(cursor: CursorWrapper, shard: int) -> None:
    for model in sharded_models():
        alias = cursor.db.alias
        cursor.execute(
            f"DELETE FROM {quoted_table(model, alias)} WHERE {shard_sql(model, alias)} = {shard}"
        )


def columns(model: type[models.Model], alias: str) -> list[str]:
    """Return the columns to copy. A many-to-many table's key is left to its counter."""
    with connections[alias].cursor() as cursor:
        cursor.execute(
            "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 "
            "AND NOT attisdropped AND attgenerated = '' ORDER BY attnum",
            [quoted_table(model, alias)],
        )
        counter = model._meta.pk.column if model._meta.auto_created else None
        return [name for (name,) in cursor.fetchall() if name != counter]


def _sequence(cursor: CursorWrapper, table: str, column: str) -> str | None:
    cursor.execute("SELECT pg_get_serial_sequence(%s, %s)", [table, column])
    name: str | None = cursor.fetchone()[0]
    return name


class TableCopy:
    def __init__(
        self, model: type[models.Model], shard: int, source: CursorWrapper, target: CursorWrapper
    ) -> None:
        self.name, self._source, self._target = model._meta.db_table, source, target
        alias = source.db.alias
        self._table, self._columns = quoted_table(model, alias), columns(model, alias)
        self._listed = ", ".join(map(source.db.ops.quote_name, self._columns))
        self._rows = f"FROM {self._table} WHERE {shard_sql(model, alias)} = {shard}"

    def run(self, report: Callable[[str], None]) -> None:
        told_at = time.monotonic()
        with (
            self._source.copy(f"COPY (SELECT {self._listed} {self._rows}) TO STDOUT") as reading,
            self._target.copy(f"COPY {self._table} ({self._listed}) FROM STDIN") as writing,
        ):
            for count, row in enumerate(reading, 1):
                writing.write(row)
                if time.monotonic() > told_at + PROGRESS_SECONDS:
                    told_at = time.monotonic()
                    report(f"{self.name}: {count:,} rows so far.")
        self._advance_counters()

    def _advance_counters(self) -> None:
        """Advance the target's sequences, which would otherwise repeat the copied values."""
        for column in self._columns:
            sequences = [
                _sequence(end, self._table, column) for end in (self._source, self._target)
            ]
            if not all(sequences):
                continue
            # To a role without rights, pg_sequence_last_value() says that it was never used.
            self._source.execute(f"SELECT last_value FROM {sequences[0]} WHERE is_called")
            for (reached,) in self._source.fetchall():
                self._target.execute(
                    f"SELECT setval(seqrelid, %s) FROM pg_sequence, {sequences[1]} "
                    "WHERE seqrelid = %s::regclass AND (%s - last_value) * sign(seqincrement) >= 0",
                    [reached, sequences[1], reached],
                )

    def verify(self) -> int:
        """Compare the copy with the original, and return the number of rows."""
        digest = f"('x' || left(md5(ROW({self._listed})::text), 16))::bit(64)::bigint"
        for cursor in (self._source, self._target):
            cursor.execute(f"SELECT count(*), sum({digest}) {self._rows}")
        if (expected := self._source.fetchone()) != self._target.fetchone():
            raise ShardError(
                f"The copy of {self.name} differs from the original, so it was undone. Compare the "
                "columns' types in both databases, and run the move again."
            )
        return int(expected[0])
