"""When a key goes back to an AutoField, PostgreSQL would start counting at 1 again."""

from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import connections, models, router

from .base import IdField

_without_counter: set[str] = set()  # The labels of those models, as they were before migrating.


def _has_counter(model: type[models.Model]) -> bool:
    return model._meta.pk.get_internal_type().endswith("AutoField")


def note_id_keys(*, apps: Apps, **kwargs: object) -> None:
    _without_counter.clear()
    _without_counter.update(
        model._meta.label
        for model in apps.get_models()
        if isinstance(model._meta.pk, IdField) and not _has_counter(model)
    )


def restart_counters(*, using: str, apps: Apps | None = None, **kwargs: object) -> None:
    if apps is None:  # Sent by flush.
        return
    reverted = [
        model
        for model in apps.get_models()
        if model._meta.label in _without_counter
        and _has_counter(model)
        and model._meta.managed
        and router.allow_migrate_model(using, model)
    ]
    connection = connections[using]
    for statement in connection.ops.sequence_reset_sql(no_style(), reverted):
        with connection.cursor() as cursor:
            cursor.execute(statement)
