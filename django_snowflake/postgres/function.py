"""The SQL of an ID function.

The IDs of one worker and shard are numbered in order as slots, and a sequence holds the last
slot used. It only ever moves forward, to the next slot or to the present tick, and one caller
at a time moves it. So no slot is used twice, whatever the clock does.
"""

import re
from dataclasses import dataclass

from django.db import NotSupportedError, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.sql.compiler import SQLCompiler
from django.utils.deconstruct import deconstructible

from ..core.layout import Layout, bits_of
from ..orm.fields import Sql

FORMAT = 1
DEFAULT_NAME = "snowflake_next_id"
LABEL = "django_snowflake format "  # Begins the function's comment.

_ISSUE = """\
CREATE OR REPLACE FUNCTION {function}() RETURNS bigint
LANGUAGE plpgsql VOLATILE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    slots regclass;
    tick bigint;
    slot bigint;
    id bigint;
    opens_tick boolean;
    size integer;
BEGIN
    BEGIN
        slots := '{slots}';
        PERFORM pg_advisory_xact_lock(1936617335, slots::oid::integer);
        tick := floor((extract(epoch FROM clock_timestamp()) * 1000 - {epoch}) / {tick_ms});
        IF tick >= {ticks} THEN
            RAISE 'The layout ran out of IDs on {ends_at:%Y-%m-%d}. Check the clock.';
        END IF;
        LOOP
            slot := nextval(slots);
            opens_tick := slot / {capacity} < tick;
            IF opens_tick THEN
                slot := setval(slots, tick * {capacity} + floor(random() * {spread})::bigint);
            ELSIF slot / {capacity} > tick AND slot % {capacity} = 0 THEN
                PERFORM pg_sleep({tick_ms} / 1000.0);  -- The last tick is used up.
            END IF;
            id := ((slot / {capacity}) << {time_shift})
                | ((slot % {capacity}) << {shift}) | {fixed};
            -- Pass over the numbers that another ID could be rounded to. They depend on its size.
            size := width_bucket(id, {start});
            EXIT WHEN size = 0;
            CONTINUE WHEN slot % {capacity} >= {capacity} - ({tail})[size];
            EXIT WHEN id % ({binary_step})[size] > 0 AND id % ({decimal_step})[size] > 0;
            IF opens_tick AND id % ({far_step})[size] > 0 THEN
                PERFORM setval(slots, slot + ({reach})[size]);
                EXIT;
            END IF;
        END LOOP;
        -- Rolling this block back frees the lock now instead of at commit. The sequence stays.
        RAISE SQLSTATE 'SF001';
    EXCEPTION WHEN SQLSTATE 'SF001' THEN
        NULL;
    WHEN undefined_table THEN
        RAISE 'The ID function {function} does not have its sequence on this server.'
        USING HINT = 'In a Citus cluster it works only on the coordinator. Connect to that.';
    END;
    RETURN id;
END
$$"""


def check_names(name: str, schema: str | None) -> None:
    if not re.fullmatch(r"\w{1,50}", name, re.ASCII):
        raise ValueError(f"{name!r} is not a name of up to 50 letters, digits and underscores.")
    if schema is not None and not re.fullmatch(r"[\w-]{1,63}", schema):
        raise ValueError(f"{schema!r} is not a schema's name of letters, digits, _ and -.")


def qualified(name: str, schema: str | None) -> str:
    return f'"{name}"' if schema is None else f'"{schema}"."{name}"'


@dataclass(frozen=True, slots=True, kw_only=True)
class IdFunction:
    name: str
    schema: str
    layout: Layout
    worker_id: int
    shard: int

    def __post_init__(self) -> None:
        check_names(self.name, self.schema)

    def __str__(self) -> str:
        return qualified(self.name, self.schema)

    @property
    def slots(self) -> str:
        return qualified(f"{self.name}_slots", self.schema)

    @property
    def comment(self) -> str:
        return (
            f"{LABEL}{FORMAT}; worker {self.worker_id}; shard {self.shard}; "
            f"{bits_of(self.layout).fingerprint}"
        )

    def end_of(self, slot: int) -> int:
        """Return the end of a slot's tick, in Unix ms."""
        return self.layout.epoch + (slot // bits_of(self.layout).capacity + 1) * self.layout.tick_ms

    def create_sql(self, not_before: int) -> list[str]:
        layout, bits = self.layout, bits_of(self.layout)
        first_tick = max(0, -((layout.epoch - not_before) // layout.tick_ms))
        issue = _ISSUE.format(
            function=self,
            slots=self.slots,
            epoch=layout.epoch,
            tick_ms=layout.tick_ms,
            ticks=bits.ticks,
            ends_at=layout.ends_at,
            capacity=bits.capacity,
            spread=bits.spread,
            time_shift=bits.time_shift,
            shift=bits.shift["sequence"],
            fixed=layout.compose(layout.epoch, worker_id=self.worker_id, shard=self.shard),
            **{
                rule: f"ARRAY{[getattr(each, rule) for each in bits.roundings]}::bigint[]"
                for rule in ("start", "tail", "binary_step", "decimal_step", "far_step", "reach")
            },
        )
        return [
            # With a cache, each connection would go on from numbers that it took earlier.
            f"CREATE SEQUENCE {self.slots} AS bigint MINVALUE 0 "
            f"MAXVALUE {bits.ticks * bits.capacity - 1} "
            f"START {first_tick * bits.capacity} CACHE 1 NO CYCLE",
            issue,
            f"COMMENT ON FUNCTION {self}() IS '{self.comment}'",
            *(
                f"CREATE FUNCTION {name}(id bigint) RETURNS {kind} "
                f"LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$ SELECT {body} $$"
                for name, kind, body in self._decoders()
            ),
        ]

    def drop_sql(self) -> list[str]:
        names = [f"{self}()", *(f"{name}(bigint)" for name, _, _ in self._decoders())]
        return [f"DROP FUNCTION {', '.join(names)}", f"DROP SEQUENCE {self.slots}"]

    def _decoders(self) -> list[tuple[str, str, str]]:
        bits, stem = bits_of(self.layout), self.name.removesuffix("_next_id")
        ms = f"(id >> {bits.time_shift}) * {bits.tick_ms} + {bits.epoch}"
        # Without a time zone the sum is immutable, so PostgreSQL can inline the function.
        moment = f"(TIMESTAMP 'epoch' + ({ms}) * INTERVAL '1 millisecond') AT TIME ZONE 'UTC'"
        moment = f"CASE WHEN id >= {bits.first_dated_id} THEN {moment} END"
        decoders = [(qualified(f"{stem}_created_at", self.schema), "timestamptz", moment)]
        for name, part in (("worker_id", "worker"), ("sequence", "sequence"), ("shard", "shard")):
            body = f"(id >> {bits.shift[part]}) & {bits.size[part] - 1}"
            decoders.append((qualified(f"{stem}_{name}", self.schema), "bigint", body))
        return decoders


def refuse_unknown_engine(connection: BaseDatabaseWrapper, what: str) -> None:
    """Raise unless this is PostgreSQL, or a database on which ID functions are left out."""
    is_tidb = any(base.__module__.startswith("django_tidb") for base in type(connection).__mro__)
    if connection.vendor not in ("postgresql", "mysql", "sqlite") or is_tidb:
        raise NotSupportedError(
            f"{what} needs PostgreSQL, and the database {connection.alias!r} is "
            f"{connection.display_name}. Remove it, and let Django issue the IDs."
        )


@deconstructible(path="django_snowflake.postgres.NextId")
class NextId(models.Expression):
    """A call of the function that CreateIdFunction installs. On SQLite and MySQL, NULL."""

    allowed_default = True
    output_field = models.BigIntegerField()

    def __init__(self, name: str = DEFAULT_NAME, *, schema: str | None = None) -> None:
        check_names(name, schema)
        super().__init__()
        self.function = qualified(name, schema)

    # Django 5.2 can alter a column's default only if the parameters are a list.

    def as_sql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Sql:
        refuse_unknown_engine(connection, "NextId()")
        # MySQL refuses a constant NULL as the default of a NOT NULL column.
        return (
            "IF(UTC_TIMESTAMP() IS NULL, 0, NULL)" if connection.vendor == "mysql" else "NULL",
            [],
        )

    def as_postgresql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Sql:
        return f"{self.function}()", []
