"""What cannot be rebuilt beside live writers, each with its cure. It is all found beforehand."""

from collections.abc import Collection

from django.db.backends.utils import CursorWrapper

from .catalog import PREFIX, TRIGGER, chosen_sql
from .selection import Place

_LATER = "Drop it, and create it again afterwards."
_OFFLINE = "Stop the writers, and widen it with migrate or ALTER TABLE."
_BY_POSITION = r"(select|values|row|,)[\s(]*(new|old|\$1)\)?\.\*"
_ANY_STAR = r"(\.|select\s*|,\s*)\*"

# `tables` have a chosen column. `locked` also has those at the other end of a foreign key.
_OBSTACLES = f"""
    , tables AS (
        SELECT *, oid::regclass AS tbl FROM pg_class WHERE oid IN (SELECT attrelid FROM chosen)
    ), locked AS (
        SELECT *, oid::regclass AS tbl FROM pg_class WHERE oid IN (
            SELECT oid FROM tables UNION SELECT unnest(ARRAY[conrelid, confrelid]) FROM constraints
        )
    ), triggers AS (
        SELECT format('The trigger %I of %s', tgname, tbl) AS what, tgname, tgtype, p.*,
            COALESCE(tgoldtable, tgnewtable) IS NOT NULL AS has_transition_table
        FROM tables JOIN pg_trigger ON tgrelid = tables.oid JOIN pg_proc p ON p.oid = tgfoid
        WHERE NOT tgisinternal AND tgname <> '{TRIGGER}'
    )
    SELECT format('The %s uses %s.%I. {_LATER}', COALESCE(
        (SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite
        WHERE oid = objid AND classid = 'pg_rewrite'::regclass AND ev_type = '1'),
        pg_describe_object(classid, objid, objsubid)
    ), tbl, attname)
    FROM hanging WHERE (classid, objid, objsubid) NOT IN (
        SELECT 'pg_class'::regclass, oid, 0 FROM pg_class WHERE relkind IN ('i', 'I', 'S')
        UNION ALL SELECT 'pg_constraint'::regclass, oid, 0 FROM pg_constraint WHERE contype <> 'x'
        UNION ALL SELECT 'pg_attrdef'::regclass, d.oid, 0 FROM chosen
        JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
    )
    UNION SELECT format('The %s uses the counter %s. {_LATER}',
        pg_describe_object(classid, objid, objsubid), seq)
    FROM chosen JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, seq)
    WHERE attidentity <> ''
    UNION SELECT format('The %s holds whole rows of %s, which would lose their keys. Convert it to '
        'jsonb, or drop it.', pg_describe_object(classid, objid, objsubid), tbl)
    FROM tables JOIN pg_type t ON t.oid = reltype JOIN pg_depend
    ON refclassid = 'pg_type'::regclass AND refobjid IN (t.oid, typarray)
    WHERE classid IN ('pg_class'::regclass, 'pg_type'::regclass) AND deptype = 'n'
    UNION SELECT format('%s.%I owns the counters %s. Drop the one that it does not use.',
        tbl, attname, string_agg(objid::regclass::text, ' and ' ORDER BY objid))
    FROM hanging JOIN pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
    GROUP BY tbl, attname HAVING count(*) > 1
    UNION SELECT format('The foreign key %I of %s rests on the index %s, which includes a column '
        'to be widened. {_LATER}', conname, conrelid::regclass, conindid::regclass)
    FROM pg_constraint WHERE contype = 'f' AND conindid IN (SELECT indexrelid FROM indexes)
    AND oid NOT IN (SELECT oid FROM constraints)
    UNION SELECT format('%s.%I is generated, or has a security label. {_OFFLINE}', tbl, attname)
    FROM chosen WHERE attgenerated <> ''
    OR (attrelid, attnum) IN (SELECT objoid, objsubid FROM pg_seclabel)
    UNION SELECT format('%s is partitioned, inherited or no plain table. {_OFFLINE}', tbl)
    FROM locked WHERE relkind <> 'r'
    OR oid IN (SELECT unnest(ARRAY[inhrelid, inhparent]) FROM pg_inherits)
    UNION SELECT format('This role does not own %s. Run the command as its owner.', tbl)
    FROM locked WHERE NOT pg_has_role(relowner, 'USAGE')
    UNION SELECT format('Policies hide rows of %s from this role. Use NO FORCE ROW LEVEL SECURITY '
        'for the time.', tbl)
    FROM locked WHERE row_security_active(oid)
    UNION SELECT format('%s is in the publication %I, whose subscribers would stop at a new '
        'column. Take it out, widen both ends, and put it back.', tbl, pubname)
    FROM tables JOIN pg_publication_tables
    ON (to_regnamespace(quote_ident(schemaname)), tablename) = (relnamespace, relname)
    UNION SELECT format('The constraint %I of %s is a deferrable key, or sets only some columns on '
        'delete. {_LATER}', conname, conrelid::regclass)
    FROM constraints c WHERE (contype IN ('p', 'u') AND condeferrable)
    OR to_jsonb(c) ->> 'confdelsetcols' IS NOT NULL
    UNION SELECT format('The check %I of %s is NOT VALID, so old rows may refuse an update. '
        'Validate it first.', conname, tbl)
    FROM tables JOIN pg_constraint ON conrelid = tables.oid
    WHERE contype IN ('c', 'n') AND NOT convalidated AND conname !~ '^{PREFIX}'
    UNION SELECT format('The index %s is invalid, or has statistics targets. {_LATER}',
        indexrelid::regclass)
    FROM indexes WHERE NOT indisvalid
    OR indexrelid IN (SELECT attrelid FROM pg_attribute WHERE attstattarget > 0)
    UNION SELECT what || ' would fire after ours, whose name begins with ~. Rename it.'
    FROM triggers WHERE tgtype & 3 = 3 AND tgname > '{TRIGGER}'
    UNION SELECT what || ' copies whole rows by position, which changes. Name the columns.'
    FROM triggers WHERE prosrc ~* '{_BY_POSITION}'
    OR (has_transition_table AND prosrc ~* '{_ANY_STAR}')
    UNION SELECT format('%s calls %s, which this role has to own, to make sessions compile it '
        'again. Change its owner.', what, oid::regprocedure)
    FROM triggers WHERE NOT pg_has_role(proowner, 'USAGE')
    AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
"""
_ON_CITUS = """
    UNION SELECT format('%s is a Citus table. Call undistribute_table() first.', tbl)
    FROM locked WHERE oid IN (SELECT logicalrelid FROM pg_dist_partition)
"""


def obstacles(cursor: CursorWrapper, places: Collection[Place]) -> list[str]:
    cursor.execute("SELECT to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL")
    has_citus = cursor.fetchone()[0]
    cursor.execute(chosen_sql(places) + _OBSTACLES + (_ON_CITUS if has_citus else ""))
    return sorted(text for (text,) in cursor)
