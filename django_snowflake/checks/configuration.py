"""Checks of the settings and the installation."""

from datetime import UTC, datetime, timedelta
from importlib import metadata

from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage
from django.db import connections
from django.db.models import AutoField

from .. import conf
from ..fields import snowflake_key
from ..issuing.db.connections import Database
from ..orm.base import IdField

NOTICE = timedelta(days=5 * 365.25)


def check_settings(**kwargs: object) -> list[CheckMessage]:
    return [
        checks.Error(
            problem.message,
            hint=problem.hint,
            id="django_snowflake.E002" if problem.unknown_key else "django_snowflake.E001",
        )
        for problem in conf.read()[1]
    ]


def check_name_clash(**kwargs: object) -> list[CheckMessage]:
    try:
        metadata.distribution("django-snowflake")
    except metadata.PackageNotFoundError:
        return []
    return [
        checks.Error(
            "The distribution django-snowflake, a backend for the Snowflake warehouse, is "
            "installed. It and django-snowflake-id overwrite each other's files.",
            hint="Uninstall both, and install only the one that this environment needs.",
            id="django_snowflake.E004",
        )
    ]


def check_default_auto_field(**kwargs: object) -> list[CheckMessage]:
    if settings.DEFAULT_AUTO_FIELD != "django_snowflake.fields.SnowflakeAutoField":
        return []
    everything = apps.get_models()
    counted = [
        model
        for model in everything
        if isinstance(model._meta.pk, AutoField)
        and model._meta.pk.auto_created
        and not model.__module__.startswith("django.")
    ]
    if not counted or any(map(snowflake_key, everything)):
        return []
    labels = ", ".join(sorted({model._meta.app_label for model in counted}))
    return [
        checks.Warning(
            "DEFAULT_AUTO_FIELD is SnowflakeAutoField, but no model gets its key from it.",
            hint=f"Delete default_auto_field from the apps.py of your own apps among: {labels}.",
            id="django_snowflake.W012",
        )
    ]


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
    database = Database(config.lease_database, config.lease_timeout)
    # Django's stand-in for no database at all is how some projects run collectstatic.
    if database.in_memory or connections.settings[database.alias]["ENGINE"].endswith(".dummy"):
        return []
    if reason := database.why_unfit:
        return [checks.Error(reason, hint=database.cure_for_unfit, id="django_snowflake.E007")]
    kinds = {alias: entry["ENGINE"] for alias, entry in connections.settings.items()}
    servers = [
        a for a, kind in kinds.items() if not kind.endswith(("sqlite3", "spatialite", "dummy"))
    ]
    if database.vendor == "sqlite" and servers:
        return [
            checks.Warning(
                f"Leases are kept in a file, but the database {servers[0]!r} is a server. If "
                "several hosts write to it, each has leases of its own, and they repeat IDs.",
                hint=f'Set SNOWFLAKE["LEASE_DATABASE"] to {servers[0]!r}.',
                id="django_snowflake.W010",
            )
        ]
    return []


def check_state_dir(**kwargs: object) -> list[CheckMessage]:
    config = conf.read()[0]
    if config.worker_id is None or config.state_dir:
        return []
    return [
        checks.Warning(
            "WORKER_ID is set but STATE_DIR is not, so each user and each container has a state "
            "file of its own, and two of them could issue the same IDs.",
            hint='Set SNOWFLAKE["STATE_DIR"] to a lasting local folder that all of them share.',
            id="django_snowflake.W002",
        )
    ]


def check_ticket_skip(**kwargs: object) -> list[CheckMessage]:
    config, problems = conf.read()
    fields = (field for model in apps.get_models() for field in model._meta.local_fields)
    if problems or config.ticket_skip is not None or not any(map(_draws_tickets, fields)):
        return []
    if all(Database(alias, 0).vendor == "sqlite" for alias in config.ticket_servers):
        return []
    return [
        checks.Warning(
            "A model has a TicketField, but TICKET_SKIP is not set. After a failover, and so after "
            "some hosts' planned maintenance, tickets stop until somebody resumes them.",
            hint='Set SNOWFLAKE["TICKET_SKIP"] to more tickets than a failover could lose.',
            id="django_snowflake.W013",
        )
    ]


def _draws_tickets(field: object) -> bool:
    return isinstance(field, IdField) and hasattr(field, "sequence")
