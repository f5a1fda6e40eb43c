"""id__created_at and the other parts of an ID, in queries.

A comparison of the time with a value becomes a comparison of the bare key, so its index serves.
"""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta, tzinfo

from django.conf import settings
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import lookups
from django.db.models.functions import ExtractYear, TruncDate
from django.db.models.sql.compiler import SQLCompiler
from django.db.models.sql.where import WhereNode
from django.utils import timezone

from ..core.layout import Layout, bits_of
from ..core.text import MAX_ID
from .datetimes import datetime_sql, divided
from .fields import Sql
from .paths import id_field

Span = tuple[int, int]  # The Unix microseconds from the first up to the second.

_FOREVER = 10**18


def _zone() -> tzinfo:
    return timezone.get_current_timezone() if settings.USE_TZ else timezone.get_default_timezone()


def _microseconds(moment: datetime) -> int:
    aware = moment if timezone.is_aware(moment) else moment.replace(tzinfo=_zone())
    return (aware - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def _midnight(day: date) -> int:
    return _microseconds(datetime.combine(day, datetime.min.time()))


class Part(models.Transform):
    @property
    def layout(self) -> Layout:
        layout: Layout = id_field(self.lhs.output_field).layout  # type: ignore[union-attr]
        return layout


class NumberPart(Part):
    part: str
    output_field = models.BigIntegerField()

    def as_sql(
        self,
        compiler: SQLCompiler,
        connection: BaseDatabaseWrapper,
        *args: object,
        **kwargs: object,
    ) -> Sql:
        sql, params = compiler.compile(self.lhs)
        bits = bits_of(self.layout)
        shift, mask = bits.shift[self.part], bits.size[self.part] - 1
        return f"(({sql} >> {shift}) & {mask})", params


class WorkerId(NumberPart):
    lookup_name, part = "worker_id", "worker"


class Shard(NumberPart):
    lookup_name = part = "shard"


class CreatedAt(Part):
    lookup_name = "created_at"
    output_field = models.DateTimeField()

    def as_sql(
        self,
        compiler: SQLCompiler,
        connection: BaseDatabaseWrapper,
        *args: object,
        **kwargs: object,
    ) -> Sql:
        sql, params = compiler.compile(self.lhs)
        bits = bits_of(self.layout)
        tick = divided(connection, sql, 1 << bits.time_shift)
        unix_ms = f"({tick} * {bits.tick_ms} + {bits.epoch})"
        moment, moment_params = datetime_sql(connection, unix_ms, tuple(params), bits)
        return f"CASE WHEN {sql} >= {bits.first_dated_id} THEN {moment} END", (
            *params,
            *moment_params,
        )

    @staticmethod
    def span(moment: datetime) -> Span:
        return _microseconds(moment), _microseconds(moment) + 1


@CreatedAt.register_lookup
class CreatedOn(TruncDate):
    @staticmethod
    def span(day: date) -> Span:
        return _midnight(day), _FOREVER if day == date.max else _midnight(day + timedelta(days=1))


@CreatedAt.register_lookup
class CreatedIn(ExtractYear):
    @staticmethod
    def span(year: int) -> Span:
        first, after = (_midnight(date(min(max(y, 1), 9999), 1, 1)) for y in (year, year + 1))
        return first, after


class OnBareKey(lookups.Lookup):
    """Mixed into each of Django's comparisons, which still serves when given an expression."""

    def as_sql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Sql:
        values = (
            self.rhs
            if self.lookup_name == "range" and isinstance(self.rhs, list | tuple)
            else [self.rhs]
        )
        if not all(isinstance(value, date | int) for value in values):
            return super().as_sql(compiler, connection)
        created_at = self.lhs if isinstance(self.lhs, CreatedAt) else self.lhs.lhs
        start, end = self.lhs.span(values[0])[0], self.lhs.span(values[-1])[1]
        bounds = {
            "gte": [(">=", start)],
            "gt": [(">=", end)],
            "lt": [(">=", -_FOREVER), ("<", start)],
            "lte": [(">=", -_FOREVER), ("<", end)],
        }.get(str(self.lookup_name), [(">=", start), ("<", end)])
        key, key_params = compiler.compile(created_at.lhs)
        tests = [_comparison(created_at.layout, *bound) for bound in bounds]
        sql = " AND ".join(f"{key} {operator} %s" for operator, _ in tests)
        params = tuple(param for _, id_ in tests for param in (*key_params, id_))
        if _is_plain_filter(self, compiler.query.where):
            return f"({sql})", params
        # For a key without a time the answer has to be NULL and not false. Otherwise exclude()
        # would turn it into true, and a job that deletes all but the recent rows would delete it.
        undated = f"{key} < {bits_of(created_at.layout).first_dated_id}"
        return f"({sql} OR ({undated} AND NULL))", (*params, *key_params)


def _is_plain_filter(lookup: OnBareKey, node: object) -> bool:
    """Return True if the lookup is part of this WHERE clause, and is never negated in it."""
    if not isinstance(node, WhereNode):
        return node is lookup
    return not node.negated and any(_is_plain_filter(lookup, child) for child in node.children)


def _comparison(layout: Layout, operator: str, microseconds: int) -> tuple[str, int]:
    """Compare with the first ID from that time on, as a partition's bounds do, if there is one."""
    bits = bits_of(layout)
    ticks = -((layout.epoch * 1000 - microseconds) // (layout.tick_ms * 1000))
    first = max(min(ticks, bits.ticks) << bits.time_shift, bits.first_dated_id)
    if first > MAX_ID:
        return {">=": ">", "<": "<="}[operator], MAX_ID
    return operator, first


class CreatedExact(OnBareKey, lookups.Exact):
    pass


class CreatedGreaterThan(OnBareKey, lookups.GreaterThan):
    pass


class CreatedGreaterThanOrEqual(OnBareKey, lookups.GreaterThanOrEqual):
    pass


class CreatedLessThan(OnBareKey, lookups.LessThan):
    pass


class CreatedLessThanOrEqual(OnBareKey, lookups.LessThanOrEqual):
    pass


class CreatedRange(OnBareKey, lookups.Range):
    pass


for _lookup in OnBareKey.__subclasses__():
    for _transform in (CreatedAt, CreatedOn, CreatedIn):
        _transform.register_lookup(_lookup)
