"""System checks of the project as a whole. Those of a field are on the field."""

from datetime import UTC, datetime, timedelta
from importlib import metadata
from typing import Any

from django.apps import apps
from django.core import checks
from django.core.checks import CheckMessage
from django.db import connections

from . import conf
from .orm.generic import generic_keys, is_narrow
from .orm.paths import id_field
from .workers.database import Database, Refused

NOTICE = timedelta(days=5 * 365.25)


@checks.register("django_snowflake")
def check_settings(**kwargs: Any) -> list[CheckMessage]:
    return [
        checks.Error(
            problem.message,
            hint=problem.hint,
            id="django_snowflake.E002" if problem.unknown_key else "django_snowflake.E001",
        )
        for problem in conf.read()[1]
    ]


@checks.register("django_snowflake")
def check_name_clash(**kwargs: Any) -> list[CheckMessage]:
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


@checks.register("django_snowflake")
def check_time_left(**kwargs: Any) -> list[CheckMessage]:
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


@checks.register("django_snowflake")
def check_lease_database(**kwargs: Any) -> list[CheckMessage]:
    config, problems = conf.read()
    if problems or config.worker_id is not None:
        return []
    database = Database(config.lease_database, config.lease_timeout)
    # Django's stand-in for no database at all is how some projects run collectstatic.
    if database.in_memory or connections.settings[database.alias]["ENGINE"].endswith(".dummy"):
        return []
    try:
        database.dialect  # noqa: B018
    except Refused as error:
        message, _, hint = str(error).partition(". ")
        return [checks.Error(f"{message}.", hint=hint, id="django_snowflake.E007")]
    return []


@checks.register("django_snowflake", deploy=True)
def check_state_dir(**kwargs: Any) -> list[CheckMessage]:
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


@checks.register("django_snowflake")
def check_generic_keys(**kwargs: Any) -> list[CheckMessage]:
    keyed = [model for model in apps.get_models() if id_field(model._meta.pk)]
    throughs = {
        getattr(field, "through", None) for model in keyed for field in model._meta.many_to_many
    }
    return [
        checks.Warning(
            f"{object_id} is narrower than 64 bits. On SQLite it will take a snowflake ID, but "
            "on other databases it overflows.",
            hint="Make it a BigIntegerField. For django-taggit, give TaggableManager a `through` "
            "model that has one.",
            obj=model,
            id="django_snowflake.W003",
        )
        for model, _, object_id in generic_keys()
        if keyed
        and is_narrow(object_id)
        # Taggit's own table is always there, even once nothing with a snowflake key uses it.
        and (model._meta.label != "taggit.TaggedItem" or model in throughs)
    ]
