import re
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec

from django.apps import AppConfig, apps
from django.core import checks
from django.db.models import Model

from .. import conf
from ..core.text import PREFIX_PATTERN
from ..orm.paths import id_field, key_chain
from ..orm.public import PublicField, public_field
from .codec import NO_KEY, NO_LIBRARY


def check_public_ids(
    app_configs: Sequence[AppConfig] | None = None, **kwargs: object
) -> list[checks.CheckMessage]:
    """Check every public ID, since Django runs no check of a private field."""
    models = [model for model in apps.get_models() if public_field(model)]
    if app_configs is not None:
        models = [model for model in models if model._meta.app_config in app_configs]
    return list(check_fields(models))


def check_fields(models: Iterable[type[Model]]) -> Iterator[checks.CheckMessage]:
    """A child or a proxy has a copy of its parent's field, which reports only faults of its own."""
    for message, hint in _set_up_faults():
        yield checks.Error(message, hint=hint, id="django_snowflake.E011")
    seen = set()
    for model in sorted(models, key=lambda model: len(model.__mro__)):  # Parents come first.
        for field in model._meta.private_fields:
            if isinstance(field, PublicField) and not field.copied_key:
                for error in _check_field(field):
                    fault = field.creation_counter, error.msg
                    if not (getattr(field, "mti_inherited", False) and fault in seen):
                        yield error
                    seen.add(fault)


def _check_field(field: PublicField) -> list[checks.CheckMessage]:
    return [
        checks.Error(message, hint=hint, obj=field, id="django_snowflake.E012")
        for message, hint in _declaration_faults(field)
    ]


def _set_up_faults() -> Iterator[tuple[str, str]]:
    if not conf.read()[0].public_id_keys:
        yield NO_KEY
    if find_spec("cryptography") is None:
        yield NO_LIBRARY


def _declaration_faults(field: PublicField) -> Iterator[tuple[str, str]]:
    model = field.model
    if not (isinstance(field.prefix, str) and re.fullmatch(PREFIX_PATTERN, field.prefix)):
        yield (
            f"{field.prefix!r} cannot be a prefix.",
            "Use up to 24 lower-case letters, digits and underscores, beginning with a letter.",
        )
    if not id_field(model._meta.pk):
        yield (
            "A public ID needs a snowflake or a ticket as the primary key.",
            "Give the model such a key.",
        )
    if public_field(model) is not field:
        yield "This model has a public ID already.", "Declare one only, here or in a parent."
    for other in model._meta.apps.get_models():
        rival = public_field(other)
        same_rows = key_chain(other)[-1].model is key_chain(model)[-1].model
        if rival and rival.prefix == field.prefix and not same_rows:
            yield (
                f"{other._meta.label} has the prefix {field.prefix!r} too.",
                "Give each model its own, so that one's ID cannot name a row of the other.",
            )
            break
