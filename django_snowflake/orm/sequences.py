"""When a key goes back to an AutoField, PostgreSQL would start counting at 1 again."""

from typing import Any

from django.core.management.color import no_style
from django.db import connections, models, router

from .base import IdField

_id_keyed: set[str] = set()


def note_id_keys(*, apps: Any, **kwargs: Any) -> None:
    _id_keyed.clear()
    _id_keyed.update(m._meta.label for m in apps.get_models() if isinstance(m._meta.pk, IdField))


def restart_counters(*, using: str, apps: Any = None, **kwargs: Any) -> None:
    if apps is None:  # Sent by flush.
        return
    reverted = [
        model
        for model in apps.get_models()
        if model._meta.label in _id_keyed
        and isinstance(model._meta.pk, models.AutoField)
        and model._meta.managed
        and router.allow_migrate_model(using, model)
    ]
    connection = connections[using]
    for statement in connection.ops.sequence_reset_sql(no_style(), reverted):
        with connection.cursor() as cursor:
            cursor.execute(statement)
