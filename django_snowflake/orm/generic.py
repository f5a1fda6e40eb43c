"""The generic foreign keys of the project."""

from typing import Any

from django.apps import apps
from django.db import models

from .base import AnyField
from .paths import field_at, id_field

MAX_DIGITS = 19


def generic_keys() -> list[tuple[Any, Any, Any]]:
    """Each model that has the columns of one, with its content type and its object ID field."""
    found = []
    for model in apps.get_models():
        pairs = [
            (field.ct_field, field.fk_field)
            for field in model._meta.private_fields
            if hasattr(field, "fk_field")
        ]
        if model._meta.label == "admin.LogEntry":  # It has the columns, but not the field.
            pairs.append(("content_type", "object_id"))
        for names in pairs:
            content_type, object_id = (field_at(model, name) for name in names)
            if content_type and object_id:
                found.append((object_id.model, content_type, object_id))
    # A proxy or a child can inherit one, or declare one on its parent's columns.
    return list(dict.fromkeys(found))


def is_generic_id(model: Any, name: str) -> bool:
    """Whether this is the object ID of a generic relation, and an integer that can be an ID."""
    field = field_at(model, name)
    return (
        isinstance(field, models.BigIntegerField)
        and any(getattr(each, "fk_field", None) == name for each in model._meta.private_fields)
        and any(id_field(other._meta.pk) for other in apps.get_models())
    )


def is_narrow(field: AnyField) -> bool:
    if isinstance(field, models.IntegerField):
        return not isinstance(field, models.BigIntegerField)
    return isinstance(field, models.CharField) and (field.max_length or MAX_DIGITS) < MAX_DIGITS
