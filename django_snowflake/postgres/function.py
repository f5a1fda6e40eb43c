"""The SQL of an ID function.

The IDs of one worker and shard are numbered in order as slots, and a sequence holds the last
slot used. It only ever moves forward, to the next slot or to the present tick, and one caller
at a time moves it. So no slot is used twice, whatever the clock does.
"""

import re
from dataclasses import dataclass

from ..core.layout import Layout, bits_of

FORMAT = 1
DEFAULT_NAME = "snowflake_next_id"
LABEL = "django_snowflake format "  # Begins the function's comment.

_ISSUE = """\
CREATE FUNCTION {function}() RETURNS bigint
LANGUAGE plpgsql VOLATILE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    slots regclass;
    tick bigint;
    slot bigint;
BEGIN
    BEGIN
        slots := '{slots}';
        PERFORM pg_advisory_xact_lock(1936617335, slots::oid::integer);
        tick := floor((extract(epoch FROM clock_timestamp()) * 1000 - {epoch}) / {tick_ms});
        IF tick >= {ticks} THEN
            RAISE 'The layout ran out of IDs on {ends_at:%Y-%m-%d}. Check the clock.';
        END IF;
        slot := nextval(slots);
        IF slot / {capacity} < tick THEN
            slot := setval(slots, tick * {capacity} + floor(random() * {spread})::bigint);
        ELSIF slot / {capacity} > tick AND slot % {capacity} = 0 THEN
            PERFORM pg_sleep({tick_ms} / 1000.0);  -- The last tick is used up.
        END IF;
        -- Rolling this block back frees the lock now instead of at commit. The sequence stays.
        RAISE SQLSTATE 'SF001';
    EXCEPTION WHEN SQLSTATE 'SF001' THEN
        NULL;
    WHEN undefined_table THEN
        RAISE 'The ID function {function} does not have its sequence on this server.'
        USING HINT = 'In a Citus cluster it works only on the coordinator. Connect to that.';
    END;
    RETURN ((slot / {capacity}) << {time_shift}) | ((slot % {capacity}) << {shift}) | {fixed};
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
        """The end of a slot's tick, in Unix ms."""
        return self.layout.epoch + (slot // bits_of(self.layout).capacity + 1) * self.layout.tick_ms

    def create_sql(self, not_before: int) -> list[str]:
        layout, bits = self.layout, bits_of(self.layout)
        first_tick = max(0, -((layout.epoch - not_before) // layout.tick_ms))
        issue = _ISSUE.format(
            function=self,
            slots=self.slots,
            epoch=layout.epoch,
            tick_ms=layout.tick_ms,
            ticks=bits_of(layout).ticks,
            ends_at=layout.ends_at,
            capacity=bits.capacity,
            spread=bits.spread,
            time_shift=bits_of(layout).time_shift,
            shift=bits_of(layout).shift["sequence"],
            fixed=layout.compose(layout.epoch, worker_id=self.worker_id, shard=self.shard),
        )
        return [
            # With a cache, each connection would go on from numbers that it took earlier.
            f"CREATE SEQUENCE {self.slots} AS bigint MINVALUE 0 "
            f"MAXVALUE {bits_of(layout).ticks * bits.capacity - 1} "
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
        layout, stem = self.layout, self.name.removesuffix("_next_id")
        ms = f"(id >> {bits_of(layout).time_shift}) * {layout.tick_ms} + {layout.epoch}"
        # Without a time zone the sum is immutable, so PostgreSQL can inline the function.
        moment = f"(TIMESTAMP 'epoch' + ({ms}) * INTERVAL '1 millisecond') AT TIME ZONE 'UTC'"
        moment = f"CASE WHEN id >= {bits_of(layout).first_dated_id} THEN {moment} END"
        return [
            (qualified(f"{stem}_created_at", self.schema), "timestamptz", moment),
            *(
                (
                    qualified(f"{stem}_{name}", self.schema),
                    "bigint",
                    f"(id >> {bits_of(layout).shift[part]}) & {bits_of(layout).size[part] - 1}",
                )
                for name in ("worker_id", "sequence", "shard")
                for part in [name.removesuffix("_id")]
            ),
        ]
