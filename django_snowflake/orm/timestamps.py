"""Between Unix milliseconds and datetimes as Django stores them, in SQL and in Python."""

from datetime import datetime

from django.conf import settings
from django.db import NotSupportedError
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils import timezone

from .base import Sql

_MYSQL_EPOCH = "TIMESTAMP '1970-01-01 00:00:00.000000'"


def as_stored(moment: datetime) -> datetime:
    """An aware time, made naive if that is what the project's datetimes are."""
    return (
        moment if settings.USE_TZ else timezone.make_naive(moment, timezone.get_default_timezone())
    )


def datetime_sql(connection: BaseDatabaseWrapper, ms: str, params: tuple[object, ...]) -> Sql:
    zone = connection.timezone_name
    if connection.vendor == "postgresql":
        return f"(TIMESTAMPTZ 'epoch' + {ms} * INTERVAL '1 millisecond')", params
    if connection.vendor == "mysql":
        return _rezoned(
            connection,
            f"TIMESTAMPADD(MICROSECOND, {ms} * 1000, {_MYSQL_EPOCH})",
            params,
            "UTC",
            zone,
        )
    seconds, first = _rezoned(
        connection, f"datetime({ms} / 1000, 'unixepoch')", params, "UTC", zone
    )
    # SQLite compares the text, and Django writes no fraction for a whole second.
    fraction = f"REPLACE('.' || substr(1000 + {ms} %% 1000, 2) || '000', '.000000', '')"
    return f"({seconds} || {fraction})", (*first, *params)


def unix_ms_sql(connection: BaseDatabaseWrapper, column: str) -> Sql:
    zone = connection.timezone_name
    if connection.vendor == "postgresql":
        return f"CAST(FLOOR(EXTRACT(EPOCH FROM {column}) * 1000) AS BIGINT)", ()
    if connection.vendor == "mysql":
        utc, params = _rezoned(connection, column, (), zone, "UTC")
        return f"(TIMESTAMPDIFF(MICROSECOND, {_MYSQL_EPOCH}, {utc}) DIV 1000)", params
    utc, params = _rezoned(connection, f"substr({column}, 1, 19)", (), zone, "UTC")
    return f"(strftime(%s, {utc}) * 1000 + CAST(substr({column}, 21, 3) AS INTEGER))", (
        "%s",
        *params,
    )


def divided(connection: BaseDatabaseWrapper, sql: str, divisor: int) -> str:
    return f"({sql} {'DIV' if connection.vendor == 'mysql' else '/'} {divisor})"


def _rezoned(
    connection: BaseDatabaseWrapper, sql: str, params: tuple[object, ...], source: str, target: str
) -> Sql:
    if connection.vendor not in ("mysql", "sqlite"):
        raise NotSupportedError(
            f"The time in an ID cannot be selected on {connection.display_name}."
        )
    if source == target:
        return sql, params
    if connection.vendor == "mysql":
        return f"CONVERT_TZ({sql}, %s, %s)", (*params, source, target)
    return f"django_datetime_trunc('second', {sql}, %s, %s)", (*params, target, source)
