"""Finding where an API would hand JavaScript a snowflake as a number, or give away a raw key."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec

from django.apps import AppConfig, apps
from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage
from django.middleware.gzip import GZipMiddleware
from django.urls import get_resolver
from django.utils.module_loading import import_string

from .. import conf
from ..core.layout import bits_of
from ..core.text import MAX_SAFE_INTEGER
from ..fields import snowflake_field
from ..middleware import SnowflakeJSONMiddleware
from ..orm.public import public_field
from .summary import summary

_OUR_SCHEMA = "django_snowflake.rest_framework.openapi.SnowflakeAutoSchema"


def ids_can_be_rounded() -> bool:
    layout = conf.read()[0].layout
    fields = (field for model in apps.get_models() for field in model._meta.local_fields)
    return layout.max_id(bits_of(layout).end - 1) > MAX_SAFE_INTEGER and any(
        map(snowflake_field, fields)
    )


def _serializers_are_loaded() -> bool:
    if find_spec("rest_framework") and getattr(settings, "ROOT_URLCONF", None):
        get_resolver().url_patterns  # noqa: B018 - Loading the views defines their serializers.
    return "rest_framework.serializers" in sys.modules


def check_public_ids(
    app_configs: Sequence[AppConfig] | None = None, **kwargs: object
) -> list[CheckMessage]:
    if not (models := list(filter(public_field, apps.get_models()))):
        return []
    from ..public.checks import check_fields

    if app_configs is not None:
        models = [model for model in models if model._meta.app_config in app_configs]
    # Django runs no check of a private field, which a public ID is.
    return [*check_fields(models), *_check_leaks()]


def _check_leaks() -> list[CheckMessage]:
    if not _serializers_are_loaded():
        return []
    from ..rest_framework.leaks import leaks

    places = defaultdict(list)
    for cause, cure, place in leaks():
        places[cause, cure].append(place)
    return [
        message
        for (cause, cure), found in places.items()
        for message in summary("django_snowflake.W011", cause, found, cure)
    ]


def check_serializers(**kwargs: object) -> list[CheckMessage]:
    if middleware_position(SnowflakeJSONMiddleware) is not None:
        return []
    if not (ids_can_be_rounded() and _serializers_are_loaded()):
        return []
    from ..rest_framework.audit import numeric_ids, path_of

    return summary(
        "django_snowflake.W008",
        "These serializers would send IDs as JSON numbers, which JavaScript rounds",
        (f"{path_of(serializer)} ({', '.join(names)})" for serializer, names in numeric_ids()),
        'If the project has issued no ID yet, set SNOWFLAKE["LAYOUT"] to "js53", whose IDs are '
        "exact as numbers, so that nothing else changes. Otherwise send strings, which every "
        "client has to accept: add SnowflakeJSONMiddleware, or use SnowflakeModelSerializer. "
        'SNOWFLAKE["DRF_STRING_IDS"] does that for all serializers, but breaks server code that '
        'takes serializer.data["id"], or an ID that a client sends back, for an int.',
    )


def middleware_position(kind: type) -> int | None:
    for position, path in enumerate(settings.MIDDLEWARE or ()):
        with suppress(Exception):  # It may need a table that migrate has yet to create.
            if isinstance(found := import_string(path), type) and issubclass(found, kind):
                return position
    return None


def check_middleware_order(**kwargs: object) -> list[CheckMessage]:
    ours, gzip = map(middleware_position, (SnowflakeJSONMiddleware, GZipMiddleware))
    if ours is None or gzip is None or gzip < ours:
        return []
    return [
        checks.Warning(
            "SnowflakeJSONMiddleware is listed above GZipMiddleware, so it is given responses that "
            "are compressed already, and their IDs stay numbers.",
            hint="Move it below GZipMiddleware in MIDDLEWARE.",
            id="django_snowflake.W015",
        )
    ]


def check_schema_class(**kwargs: object) -> list[CheckMessage]:
    chosen = getattr(settings, "REST_FRAMEWORK", {}).get("DEFAULT_SCHEMA_CLASS")
    if not chosen or not ids_can_be_rounded():
        return []
    from rest_framework.settings import api_settings

    schema_class: type = api_settings.DEFAULT_SCHEMA_CLASS
    ancestry = [f"{each.__module__}.{each.__name__}" for each in schema_class.__mro__]
    if "drf_spectacular.openapi.AutoSchema" not in ancestry or _OUR_SCHEMA in ancestry:
        return []
    return [
        checks.Warning(
            "drf-spectacular would describe snowflake IDs in paths and filters as integers, and "
            "a client that is generated from that would round them.",
            hint=f'Set REST_FRAMEWORK["DEFAULT_SCHEMA_CLASS"] to "{_OUR_SCHEMA}".'
            if schema_class.__module__ == "drf_spectacular.openapi"
            else f"Keep your class, and add ours as a second base: class Schema({ancestry[0]}, "
            f"{_OUR_SCHEMA}). With the layout js53, neither is needed.",
            id="django_snowflake.W009",
        )
    ]
