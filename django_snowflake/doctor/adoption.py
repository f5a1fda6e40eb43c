"""Which models get snowflakes, and why the others go on counting."""

from collections import defaultdict

from django.apps import apps
from django.conf import settings
from django.db import models

from .. import conf
from ..fields import snowflake_field
from ..orm.paths import source_field


def adoption() -> dict[str, object]:
    with_snowflakes, counting = [], defaultdict(list)
    for model in apps.get_models():
        options, key = model._meta, source_field(model._meta.pk)
        if any(snowflake_field(field) for field in options.pk_fields):
            with_snowflakes.append(options.label)
        elif isinstance(key, models.AutoField) and not options.proxy:
            counting[options.app_label, _reason(model, key)].append(options.object_name)
    return {
        "snowflakes": with_snowflakes,
        "counting": [
            {"app": app_label, "reason": reason, "models": names}
            for (app_label, reason), names in counting.items()
        ],
    }


def _reason(model: type[models.Model], key: "models.AutoField[int, int]") -> str:
    options, kept = model._meta, conf.read()[0].keep_counting
    if key.model is not model:
        return f"the key is that of {key.model._meta.label}"
    if not key.auto_created:
        return "the model declares its own key"
    if options.app_config.default_auto_field != settings.DEFAULT_AUTO_FIELD:
        return "the app's AppConfig sets default_auto_field"
    if options.label_lower in kept or options.app_label in kept:
        return 'SNOWFLAKE["KEEP_COUNTING"] names it'
    return f"DEFAULT_AUTO_FIELD is {settings.DEFAULT_AUTO_FIELD.rpartition('.')[2]}"
