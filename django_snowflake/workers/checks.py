"""System checks of the layout and of the lease database."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from django.core import checks
from django.core.checks import CheckMessage
from django.db import connections

from .. import conf
from ..core.errors import OtherLayout, WorkerUnavailable
from ..db.connections import Database
from .memory import under_test

NOTICE = timedelta(days=5 * 365.25)


def check_time_left(**kwargs: object) -> list[CheckMessage]:
    end = conf.read()[0].layout.ends_at
    left = end - datetime.now(UTC)
    hint = "Move to a layout that lasts longer with `manage.py snowflake change-layout`."
    if left <= timedelta(0):
        message = f"The layout ran out of IDs on {end:%Y-%m-%d}."
        return [checks.Error(message, hint=hint, id="django_snowflake.E006")]
    if left < NOTICE:
        message = f"The layout runs out of IDs on {end:%Y-%m-%d}, within five years."
        return [checks.Warning(message, hint=hint, id="django_snowflake.W001")]
    return []


def check_lease_database(**kwargs: object) -> list[CheckMessage]:
    config, problems = conf.read()
    if problems or config.worker_id is not None:
        return []
    database = Database(config.lease_database)
    # Django's stand-in for no database at all is how some projects run collectstatic.
    if database.in_memory or connections.settings[database.alias]["ENGINE"].endswith(".dummy"):
        return []
    if not database.can_hold_tables:
        return [checks.Error(str(database.unsupported()), id="django_snowflake.E007")]
    kinds = {alias: entry["ENGINE"] for alias, entry in connections.settings.items()}
    servers = [
        a for a, kind in kinds.items() if not kind.endswith(("sqlite3", "spatialite", "dummy"))
    ]
    if database.vendor == "sqlite" and servers and not config.names_lease_database:
        return [
            checks.Error(
                f"Leases would be kept in an SQLite file, but the database {servers[0]!r} is a "
                "server. If several hosts write to it, each would have leases of its own, and "
                "they would repeat IDs.",
                hint=f'Set SNOWFLAKE["LEASE_DATABASE"] to {servers[0]!r}. If the project runs on '
                'one host only, you can set it to "default".',
                id="django_snowflake.E007",
            )
        ]
    return []


def check_recorded_layout(
    databases: Sequence[str] | None = None, **kwargs: object
) -> list[CheckMessage]:
    """Stop a deploy after which every insert would fail, whichever database it migrates."""
    config, problems = conf.read()
    if problems or not databases or under_test():
        return []
    from .layout_change import require_recorded_layout  # Only commands come this far.

    try:
        require_recorded_layout(config)
    except OtherLayout as error:
        return [checks.Error(str(error), id="django_snowflake.E013")]
    except WorkerUnavailable:
        pass  # This role or host may be unable to read the record, which is no reason to stop.
    return []
