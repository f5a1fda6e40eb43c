"""Between Unix milliseconds and datetimes as Django stores them, in SQL and in Python."""

from bisect import bisect_left
from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import NotSupportedError
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils import timezone

from ..core.bits import Bits, to_datetime
from .fields import Sql

_MYSQL_EPOCH = "TIMESTAMP '1970-01-01 00:00:00.000000'"


def as_stored(moment: datetime) -> datetime:
    """Make an aware time naive, if that is what the project's datetimes are."""
    return (
        moment if settings.USE_TZ else timezone.make_naive(moment, timezone.get_default_timezone())
    )


def datetime_sql(
    connection: BaseDatabaseWrapper, ms: str, params: tuple[object, ...], bits: Bits
) -> Sql:
    zone = _zone(connection)
    if connection.vendor == "postgresql":
        return f"(TIMESTAMPTZ 'epoch' + {ms} * INTERVAL '1 millisecond')", params
    if connection.vendor == "mysql":
        if zone != "UTC":
            ms, params = f"({ms} + {mysql_offset(zone, ms, bits, local=False)})", params * 2
        return f"TIMESTAMPADD(MICROSECOND, {ms} * 1000, {_MYSQL_EPOCH})", params
    seconds, first = _in_zone(f"datetime({ms} / 1000, 'unixepoch')", params, "UTC", zone)
    # SQLite compares the text, and Django writes no fraction for a whole second.
    fraction = f"REPLACE('.' || substr(1000 + {ms} %% 1000, 2) || '000', '.000000', '')"
    return f"({seconds} || {fraction})", (*first, *params)


def unix_ms_sql(connection: BaseDatabaseWrapper, column: str, bits: Bits) -> Sql:
    zone = _zone(connection)
    if connection.vendor == "postgresql":
        return f"CAST(FLOOR(EXTRACT(EPOCH FROM {column}) * 1000) AS BIGINT)", ()
    if connection.vendor == "mysql":
        ms = f"(TIMESTAMPDIFF(MICROSECOND, {_MYSQL_EPOCH}, {column}) DIV 1000)"
        return ms if zone == "UTC" else f"({ms} - {mysql_offset(zone, ms, bits, local=True)})", ()
    utc, params = _in_zone(f"substr({column}, 1, 19)", (), zone, "UTC")
    sql = f"(strftime(%s, {utc}) * 1000 + CAST(substr({column}, 21, 3) AS INTEGER))"
    return sql, ("%s", *params)


def divided(connection: BaseDatabaseWrapper, sql: str, divisor: int) -> str:
    return f"({sql} {'DIV' if connection.vendor == 'mysql' else '/'} {divisor})"


def _zone(connection: BaseDatabaseWrapper) -> str:
    """Return the zone in which the database's datetimes are stored."""
    if connection.vendor not in ("postgresql", "mysql", "sqlite"):
        raise NotSupportedError(
            f"The time in an ID cannot be selected on {connection.display_name}."
        )
    return connection.timezone_name


def _in_zone(sql: str, params: tuple[object, ...], source: str, target: str) -> Sql:
    if source == target:
        return sql, params
    return f"django_datetime_trunc('second', {sql}, %s, %s)", (*params, target, source)


DAY_MS = 86_400_000
LAST_MS = 7_258_118_400_000  # The year 2200. Later times keep the offset that it begins with.


@cache
def _changes(zone: str, start: int, end: int) -> tuple[list[int], list[int]]:
    """Return the Unix ms at which the offset changes, and the offset in ms around each."""
    info = ZoneInfo(zone)

    def offset(moment: int) -> int:
        local = to_datetime(moment).astimezone(info)
        return (local.utcoffset() or timedelta()) // timedelta(milliseconds=1)

    moments, offsets = [], [offset(start)]
    for day in range(start, end, DAY_MS):
        if (after := offset(day + DAY_MS)) != offsets[-1]:
            within = range(day, day + DAY_MS + 1)
            moments.append(within[bisect_left(within, True, key=lambda t: offset(t) == after)])
            offsets.append(after)
    return moments, offsets


def mysql_offset(zone: str, ms: str, bits: Bits, *, local: bool) -> str:
    """Return SQL for the zone's offset at the time `ms`, which is wall time if `local`."""
    moments, offsets = _changes(zone, bits.epoch - DAY_MS, min(bits.end, LAST_MS))
    if local:  # An hour that comes twice is read as its first time.
        moments = [t + max(offsets[n : n + 2]) for n, t in enumerate(moments)]
    # INTERVAL() counts the bounds that are at most its first argument. It needs at least one.
    bounds = ", ".join(map(str, [-DAY_MS * 10**6, *moments]))
    return f"CAST(ELT(INTERVAL({ms}, {bounds}), {', '.join(map(str, offsets))}) AS SIGNED)"
