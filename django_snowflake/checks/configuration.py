"""Checks of the settings and the installation."""

from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from importlib import metadata
from importlib.util import find_spec

from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage
from django.db.models import AutoField
from django.urls import get_resolver
from django.utils.module_loading import import_string

from .. import conf
from ..core.layout import bits_of
from ..fields import SnowflakeAutoField, TimeOrderedField, snowflake_field, snowflake_key
from ..middleware import has_json_middleware
from ..orm.fields import AnyField
from ..orm.paths import label_of
from ..orm.widths import can_widen
from .summary import summary


def check_settings(**kwargs: object) -> list[CheckMessage]:
    return [
        checks.Error(
            problem.message,
            hint=problem.hint,
            id="django_snowflake.E002" if problem.unknown_key else "django_snowflake.E001",
        )
        for problem in conf.read()[1]
    ]


def check_labels(**kwargs: object) -> list[CheckMessage]:
    """Refuse a label in KEEP_COUNTING or WIDEN that would have no effect."""
    config = conf.read()[0]
    keys = [field for field in _fields() if isinstance(field, AutoField)]
    counted = [key.model._meta for key in keys if key.auto_created or not snowflake_field(key)]
    return _unknown_labels(
        "KEEP_COUNTING",
        config.keep_counting,
        {label for options in counted for label in (options.app_label, options.label_lower)},
        "neither a model whose key comes from DEFAULT_AUTO_FIELD, nor an app that has one",
    ) + _unknown_labels(
        "WIDEN",
        config.widen,
        {label_of(field) for field in _fields() if can_widen(field)},
        "no integer field of an installed model, other than a key or a relation",
    )


def _unknown_labels(
    setting: str, labels: Iterable[str], known: set[str], problem: str
) -> list[CheckMessage]:
    return [
        checks.Error(
            f'SNOWFLAKE["{setting}"] has {label!r}, which is {problem}.',
            hint=f"Did you mean {close[0]!r}?" if close else "Correct it, or remove it.",
            id="django_snowflake.E001",
        )
        for label in sorted(set(labels) - known)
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
    found = [name for name in ("pgbulk", "psqlextra", "postgres_copy") if find_spec(name)]
    if not found:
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


def _fields() -> list[AnyField]:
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


def check_json_middleware(**kwargs: object) -> list[CheckMessage]:
    config, problems = conf.read()
    if problems or config.drf_string_ids is False or not getattr(settings, "ROOT_URLCONF", None):
        return []
    fields = (field for field in _fields() if isinstance(field, TimeOrderedField))
    large = [field for field in fields if not bits_of(field.layout).is_exact_in_javascript]
    if not large or has_json_middleware() or not get_resolver().url_patterns:
        return []
    return summary(
        "django_snowflake.E014",
        "SnowflakeJSONMiddleware is not in MIDDLEWARE, so JsonResponse and json_script send the "
        "IDs of these fields as numbers that JavaScript rounds",
        large,
        'Add this to your settings: MIDDLEWARE += ["django_snowflake.middleware.'
        'SnowflakeJSONMiddleware"]. A project that has no IDs yet can set SNOWFLAKE = {"LAYOUT": '
        '"js53"} instead, whose IDs are exact as numbers.',
    )


def _is_default_auto_field() -> bool:
    with suppress(ImportError):  # Django reports that, once a model needs the field.
        return issubclass(import_string(settings.DEFAULT_AUTO_FIELD), SnowflakeAutoField)
    return False


def check_layout_is_chosen(**kwargs: object) -> list[CheckMessage]:
    config, problems = conf.read()
    if problems or config.names_layout or not _is_default_auto_field():
        return []
    return [
        checks.Error(
            "DEFAULT_AUTO_FIELD gives snowflake keys to other packages' models too, whose "
            'JavaScript may round them, so SNOWFLAKE["LAYOUT"] has to be chosen.',
            hint='Set SNOWFLAKE = {"LAYOUT": "js53"}, whose IDs JavaScript keeps exact. If this '
            'project has issued IDs already, write "twitter", which is the layout that they have.',
            id="django_snowflake.E015",
        )
    ]


def check_default_auto_field(**kwargs: object) -> list[CheckMessage]:
    if not _is_default_auto_field():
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
