"""Finding, before any change, all that is not known to survive a widening."""

from collections.abc import Collection

from django.db.backends.utils import CursorWrapper

from ..postgres.maintenance import IS_PLAIN_CONSTRAINT, OUR_TRIGGERS, unusual_tables
from .catalog import PREFIX, TRIGGER, chosen_sql
from .selection import ColumnId

_RECREATE = "Drop it, and create it again afterwards."
_OFFLINE = "Stop the writers, and widen it with migrate or ALTER TABLE."

# `tables` have a chosen column. `locked` also has those at the other end of a foreign key.
_TABLES = f"""
    , tables AS (
        SELECT *, oid::regclass AS tbl FROM pg_class WHERE oid IN (SELECT attrelid FROM chosen)
    ), locked AS (
        SELECT *, oid::regclass AS tbl FROM pg_class WHERE oid IN (
            SELECT oid FROM tables UNION SELECT unnest(ARRAY[conrelid, confrelid]) FROM constraints
        )
    ), triggers AS (
        SELECT format('The trigger %I of %s', tgname, tgrelid::regclass) AS what, tgname, tgtype,
            tgrelid = tables.oid AS is_own, p.*
        FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
        -- The trigger of another table can read these too.
        JOIN tables ON tgrelid = tables.oid OR strpos(lower(prosrc), lower(relname)) > 0
        WHERE NOT tgisinternal AND tgname !~ '{OUR_TRIGGERS}'
    )
"""
_OBSTACLES = [
    # A column may have indexes, constraints, a sequence and a default, and no other dependent.
    f"""SELECT format('The %s uses %s.%I. {_RECREATE}', COALESCE(
        (SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite
        WHERE oid = objid AND classid = 'pg_rewrite'::regclass AND ev_type = '1'),
        pg_describe_object(classid, objid, objsubid)
    ), tbl, attname)
    FROM dependents WHERE (classid, objid, objsubid) NOT IN (
        SELECT 'pg_class'::regclass, oid, 0 FROM pg_class WHERE relkind IN ('i', 'I', 'S')
        UNION ALL SELECT 'pg_constraint'::regclass, oid, 0 FROM pg_constraint
        UNION ALL SELECT 'pg_attrdef'::regclass, d.oid, 0 FROM chosen
        JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
    )""",
    f"""SELECT format('The constraint %I of %s has a form that this command cannot rebuild: %s. '
        '{_RECREATE}', conname, conrelid::regclass, pg_get_constraintdef(oid))
    FROM constraints c WHERE NOT {IS_PLAIN_CONSTRAINT}""",
    f"""SELECT format('The check %I of %s is NOT VALID, so old rows may refuse an update. '
        'Validate it first.', conname, tbl)
    FROM tables JOIN pg_constraint c ON conrelid = tables.oid
    WHERE contype IN ('c', 'n') AND conname !~ '^{PREFIX}'
    AND pg_get_constraintdef(c.oid) ~ ' NOT VALID$'""",
    f"""SELECT format('The foreign key %I of %s rests on the index %s, which includes a column '
        'to be widened. {_RECREATE}', conname, conrelid::regclass, conindid::regclass)
    FROM pg_constraint WHERE contype = 'f' AND conindid IN (SELECT indexrelid FROM indexes)
    AND oid NOT IN (SELECT oid FROM constraints)""",
    f"""SELECT format('The index %s is invalid, or has statistics targets. {_RECREATE}',
        indexrelid::regclass)
    FROM indexes WHERE NOT indisvalid
    OR indexrelid IN (SELECT attrelid FROM pg_attribute WHERE attstattarget > 0)""",
    f"""SELECT format('The %s uses the counter %s. {_RECREATE}',
        pg_describe_object(classid, objid, objsubid), seq)
    FROM chosen JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, seq)
    WHERE attidentity <> ''""",
    f"""SELECT format('The function %s returns rows of %s by the order of their columns. '
        '{_RECREATE}', p.oid::regprocedure, tbl)
    FROM tables JOIN pg_proc p ON prorettype = reltype""",
    """SELECT format('%s.%I counts with %s, which it does not own. Run ALTER SEQUENCE with '
        'OWNED BY or AS bigint.', tbl, attname, seqrelid::regclass)
    FROM chosen JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
    JOIN pg_depend ON (classid, objid) = ('pg_attrdef'::regclass, d.oid)
    JOIN pg_sequence ON (refclassid, refobjid) = ('pg_class'::regclass, seqrelid)
    WHERE seqrelid IS DISTINCT FROM seq AND seqtypid <> 'bigint'::regtype""",
    """SELECT format('%s.%I owns the counters %s. Drop the one that it does not use.',
        tbl, attname, string_agg(objid::regclass::text, ' and ' ORDER BY objid))
    FROM dependents JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
    GROUP BY tbl, attname HAVING count(*) > 1""",
    f"""SELECT format('%s.%I is generated, or has a security label. {_OFFLINE}', tbl, attname)
    FROM chosen WHERE attgenerated <> ''
    OR (attrelid, attnum) IN (SELECT objoid, objsubid FROM pg_seclabel)""",
    """SELECT format('The %s holds whole rows of %s, which would lose their keys. Convert it to '
        'jsonb, or drop it.', pg_describe_object(classid, objid, objsubid), tbl)
    FROM tables JOIN pg_type t ON t.oid = reltype JOIN pg_depend
    ON refclassid = 'pg_type'::regclass AND refobjid IN (t.oid, typarray)
    WHERE classid IN ('pg_class'::regclass, 'pg_type'::regclass) AND deptype = 'n'""",
    """SELECT format('%s is in the publication %I, whose subscribers would stop at a new '
        'column. Take it out, widen both ends, and put it back.', tbl, pubname)
    FROM tables JOIN pg_publication_tables
    ON (to_regnamespace(quote_ident(schemaname)), tablename) = (relnamespace, relname)""",
    """SELECT format('This role does not own %s. Run the command as its owner.', tbl)
    FROM locked WHERE NOT pg_has_role(relowner, 'USAGE')""",
    """SELECT format('Policies hide rows of %s from this role. Use NO FORCE ROW LEVEL SECURITY '
        'for the time.', tbl)
    FROM locked WHERE row_security_active(oid)""",
    f"""SELECT what || ' would fire after ours, whose name begins with ~. Rename it.'
    FROM triggers WHERE is_own AND tgtype & 3 = 3 AND tgname > '{TRIGGER}'""",
    """SELECT format('%s calls %s, which this role has to own, to make sessions compile it '
        'again. Change its owner.', what, oid::regprocedure)
    FROM triggers WHERE is_own AND NOT pg_has_role(proowner, 'USAGE')
    AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')""",
]


def obstacles(
    cursor: CursorWrapper, columns: Collection[ColumnId], allowed_triggers: Collection[str]
) -> list[str]:
    """Describe each obstacle, and say how to remove it."""
    tables = chosen_sql(columns) + _TABLES
    cursor.execute(tables + " UNION ".join(_OBSTACLES))
    found = [text for (text,) in cursor]
    cursor.execute(f"{tables} SELECT tbl::text FROM locked")
    locked = [table for (table,) in cursor]
    found += [f"{reason}. {_OFFLINE}" for reason in unusual_tables(cursor, locked)]
    cursor.execute(
        f"{tables} SELECT DISTINCT what, tgname, quote_ident(tgname), oid::regprocedure::text "
        "FROM triggers"
    )
    found += [
        f"{trigger} calls {function}. A widening adds columns to the table and changes their "
        "order. Check that this function, and any that it calls, names the columns that it copies: "
        "it must not use SELECT *, NEW.* or a record's .*, nor INSERT without a list of columns. "
        f"Then add --allow-trigger {quoted}."
        for trigger, name, quoted, function in cursor
        if name not in allowed_triggers and quoted not in allowed_triggers
    ]
    return sorted(found)
