"""Checks of the settings and the installation."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from importlib import metadata
from importlib.util import find_spec

from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage
from django.db import connections
from django.db.models import AutoField

from .. import conf
from ..core.errors import OtherLayout, WorkerUnavailable
from ..fields import SnowflakeAutoField, TimeOrderedField, snowflake_key
from ..issuing.db.connections import Database
from ..issuing.sources.layout_change import require_recorded_layout
from ..issuing.testruns import under_test
from .summary import summary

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


def check_keep_counting(**kwargs: object) -> list[CheckMessage]:
    known = {app.label for app in apps.get_app_configs()} | {
        model._meta.label_lower
        for model in apps.get_models()
        if isinstance(model._meta.pk, AutoField)
        and (model._meta.pk.auto_created or not snowflake_key(model))
        and model._meta.pk.model is model
    }
    return [
        checks.Error(
            f'SNOWFLAKE["KEEP_COUNTING"] has {label!r}, which is neither the label of an app nor '
            "a model with an automatic key of its own.",
            hint=f"Did you mean {close[0]!r}?"
            if close
            else 'Write "app_label" or "app_label.Model".',
            id="django_snowflake.E001",
        )
        for label in sorted(conf.read()[0].keep_counting.keys() - known)
        for close in [get_close_matches(label, known, n=1)]
    ]


def check_worker_bits(**kwargs: object) -> list[CheckMessage]:
    if conf.read()[0].layout.worker_bits:
        return []
    return summary(
        "django_snowflake.E005",
        'SNOWFLAKE["LAYOUT"] has no worker bits, so two processes would issue the same IDs for '
        "these fields",
        (f for f in _fields() if isinstance(f, TimeOrderedField) and f.auto and not f.sharded),
        "Choose a layout with worker bits, or let the database issue the IDs: "
        "SnowflakeField(auto=False, db_default=NextId()).",
    )


def check_bulk_packages(**kwargs: object) -> list[CheckMessage]:
    if not (
        found := [name for name in ("pgbulk", "psqlextra", "postgres_copy") if find_spec(name)]
    ):
        return []
    return summary(
        "django_snowflake.W014",
        f"{' and '.join(found)} can insert rows without Django's own INSERT. Those get 1, 2, 3 "
        "from the column's counter, and so sort first and hold no time, in these models",
        (
            field.model._meta.label
            for field in _fields()
            if isinstance(field, SnowflakeAutoField) and not field.has_db_default()
        ),
        "Give each model that you load that way id = SnowflakeAutoField(db_default=NextId()), "
        "after a migration with CreateIdFunction. Then silence this check.",
    )


def _fields() -> list[object]:
    return [field for model in apps.get_models() for field in model._meta.local_fields]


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
    if not counted or any(map(snowflake_key, everything)) or conf.read()[0].keep_counting:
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
    try:
        require_recorded_layout(config)
    except OtherLayout as error:
        return [checks.Error(str(error), id="django_snowflake.E013")]
    except WorkerUnavailable:
        pass  # This role or host may be unable to read the record, which is no reason to stop.
    return []
