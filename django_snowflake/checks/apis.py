"""Finding where an API would hand JavaScript a snowflake as a number, or give away a raw key."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec

from django.apps import AppConfig, apps
from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage
from django.urls import get_resolver

from .. import conf
from ..core.layout import bits_of
from ..core.text import MAX_SAFE_INTEGER
from ..fields import snowflake_field
from ..orm.public import public_field

_OUR_SCHEMA = "django_snowflake.rest_framework.openapi.SnowflakeAutoSchema"


def _ids_can_be_rounded() -> bool:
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

    return [
        checks.Warning(
            cause, hint=cure, obj=f"{at.__module__}.{at.__qualname__}", id="django_snowflake.W011"
        )
        for at, cause, cure in leaks()
    ]


def check_serializers(**kwargs: object) -> list[CheckMessage]:
    if not (_ids_can_be_rounded() and _serializers_are_loaded()):
        return []
    from ..rest_framework.audit import numeric_ids

    return [
        checks.Warning(
            f"{', '.join(names)} would be sent as JSON numbers, which JavaScript rounds.",
            hint='Set SNOWFLAKE["DRF_STRING_IDS"] to True, or use SnowflakeModelSerializer. For '
            "a field that is declared by hand, use SnowflakeIdField or SnowflakeRelatedField.",
            obj=f"{serializer.__module__}.{serializer.__qualname__}",
            id="django_snowflake.W008",
        )
        for serializer, names in numeric_ids()
    ]


def check_schema_class(**kwargs: object) -> list[CheckMessage]:
    chosen = getattr(settings, "REST_FRAMEWORK", {}).get("DEFAULT_SCHEMA_CLASS")
    if not chosen or not _ids_can_be_rounded():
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
            hint=f'Set REST_FRAMEWORK["DEFAULT_SCHEMA_CLASS"] to "{_OUR_SCHEMA}", or to a '
            "subclass of it.",
            id="django_snowflake.W009",
        )
    ]
