import re
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from django.apps import AppConfig, apps
from django.core import checks

from .. import conf
from ..core.text import PREFIX_PATTERN
from ..orm.paths import id_field, key_chain
from .codec import NO_KEY, NO_LIBRARY
from .notation import PublicField, public_field


def check_public_ids(
    app_configs: Sequence[AppConfig] | None = None, **kwargs: object
) -> list[checks.CheckMessage]:
    """Check every public ID, since Django checks only the fields that a model lists."""
    set_up = [] if conf.read()[0].public_id_keys else [NO_KEY]
    if find_spec("cryptography") is None:
        set_up.append(NO_LIBRARY)
    errors = [checks.Error(*problem, id="django_snowflake.E011") for problem in set_up]
    seen = set()
    # Parents come first, so a child's copy of the field reports only problems of its own.
    for model in sorted(apps.get_models(), key=lambda model: len(model.__mro__)):
        if app_configs is not None and model._meta.app_config not in app_configs:
            continue
        for field in getattr(model._meta, "public_id_fields", ()):
            for message, hint in _declaration_problems(field):
                problem = (key_chain(model)[-1].model, field.creation_counter, message)
                if problem not in seen:
                    errors.append(checks.Error(message, hint, field, "django_snowflake.E012"))
                seen.add(problem)
    return list(errors)


def _declaration_problems(field: PublicField) -> Iterator[tuple[str, str]]:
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
