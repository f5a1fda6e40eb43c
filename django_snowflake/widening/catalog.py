"""What depends on the chosen columns, as PostgreSQL's catalog has it. Every name here is quoted."""

from collections.abc import Collection
from hashlib import blake2b
from typing import Literal, NamedTuple

from django.db.backends.utils import CursorWrapper

from ..postgres.maintenance import column_names_sql
from .selection import ColumnId

PREFIX = "snowflake_widen_"  # Begins the name of everything that is built beside the originals.
TRIGGER = f"~{PREFIX}"  # Triggers fire in the order of their names, and ours has to be the last.
SNAPSHOT_INDEX = f"{PREFIX}snapshots"


def shadow_name(*parts: object) -> str:
    return PREFIX + blake2b(repr(parts).encode(), digest_size=6).hexdigest()


class Column(NamedTuple):
    table: str
    schema: str
    owner: str
    name: str
    not_null: bool
    not_null_name: str | None  # From PostgreSQL 18 on, that is a constraint like any other.
    identity: str | None  # ALWAYS or BY DEFAULT
    sequence: str | None
    finish: list[str]  # SQL that gives its successor what it had, once that has its name.

    @property
    def shadow(self) -> str:
        return shadow_name(self.name)


class Dependent(NamedTuple):
    """An index or a constraint, which has to be built again on the shadows."""

    kind: Literal["INDEX", "UNIQUE INDEX", "CHECK", "FOREIGN KEY"]
    table: str
    schema: str
    name: str
    definition: str  # Without its name. That of a foreign key is only what follows its columns.
    finish: list[str]
    tablespace: str = ""
    columns: list[str] = []  # These three are a foreign key's.
    target: str = ""
    target_columns: list[str] = []

    @property
    def shadow(self) -> str:
        return shadow_name(self.table, self.name, self.definition, self.columns)


def chosen_sql(places: Collection[ColumnId]) -> str:
    """Return SQL for the chosen columns, and for the constraints and indexes on them."""
    pairs = ", ".join(f"({place.table:d}::oid, {place.number:d})" for place in places)
    return f"""
        WITH chosen AS (
            SELECT a.*, relnamespace, relowner, attrelid::regclass AS tbl,
                pg_get_serial_sequence(attrelid::regclass::text, attname)::regclass AS seq
            FROM (VALUES {pairs}) wanted(t, n) JOIN pg_attribute a ON (attrelid, attnum) = (t, n)
            JOIN pg_class c ON c.oid = attrelid
        ), dependents AS (
            SELECT d.*, tbl, attname FROM chosen JOIN pg_depend d
            ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, attrelid, attnum)
        ), constraints AS (
            SELECT * FROM pg_constraint WHERE conname !~ '^{PREFIX}'
            AND oid IN (SELECT objid FROM dependents WHERE classid = 'pg_constraint'::regclass)
        ), indexes AS (
            SELECT i.*, relname, relnamespace, reltablespace
            FROM pg_index i JOIN pg_class c ON c.oid = indexrelid
            WHERE relname !~ '^{PREFIX}' AND indexrelid IN (
                SELECT objid FROM dependents WHERE classid = 'pg_class'::regclass
                UNION SELECT conindid FROM constraints WHERE contype <> 'f'
            )
        )
    """


def _grants(acl: str, privilege: str, target: str) -> str:
    return f"""ARRAY(
        SELECT format('GRANT %s ON %s TO %s%s', {privilege}, {target},
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
            CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
        FROM aclexplode({acl})
    )"""


# `||` gives NULL if a part is NULL, which leaves out the statement for what a thing does not have.
_COLUMNS = f"""
    SELECT tbl::text, chosen.relnamespace::regnamespace::text, chosen.relowner::regrole::text,
        quote_ident(attname), attnotnull, quote_ident(n.conname),
        CASE attidentity WHEN 'a' THEN 'ALWAYS' WHEN 'd' THEN 'BY DEFAULT' END, seq::text,
        array_remove(ARRAY[
            change || 'SET DEFAULT ' || pg_get_expr(adbin, adrelid),
            change || 'SET STATISTICS ' || nullif(attstattarget, -1),
            change || 'SET (' || array_to_string(attoptions, ', ') || ')',
            format('COMMENT ON COLUMN %s.%I IS ', tbl, attname)
                || quote_literal(col_description(attrelid, attnum)),
            format('COMMENT ON CONSTRAINT %s ON %s IS ', quote_ident(n.conname), tbl)
                || quote_literal(obj_description(n.oid, 'pg_constraint')),
            'COMMENT ON SEQUENCE ' || seq || ' IS '
                || quote_literal(obj_description(seq, 'pg_class'))
        ], NULL)
        || {_grants("attacl", "format('%s (%I)', privilege_type, attname)", "tbl")}
        || {_grants("s.relacl", "privilege_type", "'SEQUENCE ' || seq")}
    FROM chosen LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    LEFT JOIN constraints n ON (n.conrelid, n.conkey, n.contype) = (attrelid, ARRAY[attnum], 'n')
    LEFT JOIN pg_class s ON s.oid = seq AND attidentity <> '',
    format('ALTER TABLE %s ALTER %I ', tbl, attname) change
    ORDER BY 1, attnum
"""
_INDEXES = """
    SELECT kind, indrelid::regclass::text, i.relnamespace::regnamespace::text,
        quote_ident(i.relname),
        substr(pg_get_indexdef(indexrelid), 1 + length(format(
            'CREATE %s %I ON %s.%I ', kind, i.relname, i.relnamespace::regnamespace, t.relname
        ))),
        array_remove(ARRAY[
            change || format('ADD CONSTRAINT %I ', i.relname) || CASE contype
                WHEN 'p' THEN 'PRIMARY KEY' WHEN 'u' THEN 'UNIQUE'
            END || format(' USING INDEX %I', i.relname),
            CASE WHEN indisclustered THEN change || format('CLUSTER ON %I', i.relname) END,
            CASE WHEN indisreplident
                THEN change || format('REPLICA IDENTITY USING INDEX %I', i.relname) END,
            format('COMMENT ON INDEX %s IS ', indexrelid::regclass)
                || quote_literal(obj_description(indexrelid, 'pg_class')),
            format('COMMENT ON CONSTRAINT %I ON %s IS ', i.relname, indrelid::regclass)
                || quote_literal(obj_description(c.oid, 'pg_constraint'))
        ], NULL),
        COALESCE((SELECT spcname::text FROM pg_tablespace WHERE oid = i.reltablespace), '')
    FROM indexes i JOIN pg_class t ON t.oid = indrelid
    LEFT JOIN constraints c ON conindid = indexrelid AND contype <> 'f',
    concat(CASE WHEN indisunique THEN 'UNIQUE ' END, 'INDEX') kind,
    format('ALTER TABLE %s ', indrelid::regclass) change
    ORDER BY indexrelid
"""
_CONSTRAINTS = f"""
    SELECT CASE contype WHEN 'c' THEN 'CHECK' ELSE 'FOREIGN KEY' END, conrelid::regclass::text,
        connamespace::regnamespace::text, quote_ident(conname),
        substr(pg_get_constraintdef(oid), CASE contype WHEN 'c' THEN 1 ELSE 1 + length(format(
            'FOREIGN KEY (%s) REFERENCES %s(%s)',
            array_to_string(own, ', '), confrelid::regclass, array_to_string(other, ', ')
        )) END),
        array_remove(ARRAY[
            format('COMMENT ON CONSTRAINT %I ON %s IS ', conname, conrelid::regclass)
                || quote_literal(obj_description(oid, 'pg_constraint'))
        ], NULL),
        '', own, CASE contype WHEN 'f' THEN confrelid::regclass::text ELSE '' END, other
    FROM constraints, LATERAL (
        SELECT {column_names_sql("conrelid", "conkey")}, {column_names_sql("confrelid", "confkey")}
    ) names(own, other)
    WHERE contype IN ('c', 'f') ORDER BY oid
"""


def read(
    cursor: CursorWrapper, places: Collection[ColumnId]
) -> tuple[list[Column], list[Dependent]]:
    chosen = chosen_sql(places)
    cursor.execute(chosen + _COLUMNS)
    columns, dependents = [Column(*row) for row in cursor], []
    for query in (_INDEXES, _CONSTRAINTS):
        cursor.execute(chosen + query)
        dependents += [Dependent(*row) for row in cursor]
    return columns, dependents


class Built(NamedTuple):
    """Something that this run or an earlier one has built."""

    kind: Literal["COLUMN", "INDEX", "CONSTRAINT"]
    table: str
    name: str
    is_valid: bool
    target: str | None  # The table that a foreign key refers to.


def built(cursor: CursorWrapper) -> list[Built]:
    cursor.execute(f"""
        SELECT 'COLUMN', attrelid::regclass::text, attname, true, NULL FROM pg_attribute
        JOIN pg_class c ON c.oid = attrelid WHERE attname ~ '^{PREFIX}' AND relkind = 'r'
        AND attrelid IN (SELECT tgrelid FROM pg_trigger WHERE tgname = '{TRIGGER}')
        UNION ALL SELECT 'INDEX', indrelid::regclass::text, relname, indisvalid, NULL FROM pg_index
        JOIN pg_class c ON c.oid = indexrelid WHERE relname ~ '^{PREFIX}'
        UNION ALL SELECT 'CONSTRAINT', conrelid::regclass::text, conname, convalidated,
        nullif(confrelid, 0)::regclass::text FROM pg_constraint WHERE conname ~ '^{PREFIX}'
    """)
    return [Built(*row) for row in cursor]
