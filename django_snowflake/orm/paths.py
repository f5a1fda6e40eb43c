"""Finding the ID column behind a field or a name."""

from typing import Any

from django.core.exceptions import FieldDoesNotExist
from django.db import models

from .base import IdField


def id_field(field: Any) -> IdField | None:
    """The ID field whose values `field` holds: itself, or the one that it points to."""
    while isinstance(field, models.ForeignKey):
        field = field.target_field
    return field if isinstance(field, IdField) else None


def field_at(model: Any, path: str) -> Any:
    """The field that "pk", "author_id" or "post__author" names, or None."""
    field = None
    for name in path.split("__"):
        if model is None:
            return None
        try:
            field = model._meta.pk if name == "pk" else model._meta.get_field(name)
        except FieldDoesNotExist:
            return None
        model = field.related_model
    return field


def id_field_at(model: Any, path: str) -> IdField | None:
    """The ID field behind a path, if reading that path gives a number and not an object."""
    field = field_at(model, path)
    reads_number = path.rpartition("__")[2] in ("pk", getattr(field, "attname", None))
    return id_field(field) if reads_number else None


def path_to_id(model: Any, path: str) -> str | None:
    """Spell a path out to the ID field that it leads to, as "pk" to "post_ptr__id"."""
    field = field_at(model, path)
    if not id_field(field):
        return None
    names = [*path.split("__")[:-1], field.name]
    while field.is_relation:
        field = field.target_field
        names.append(field.name)
    return "__".join(names)
