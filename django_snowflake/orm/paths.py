"""Finding the ID column behind a field or a name."""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import FieldDoesNotExist
from django.db import models

from .base import AnyField, IdField

ModelOrInstance = type[models.Model] | models.Model


def source_field(field: object) -> object:
    """The field whose values `field` holds: itself, or the one that it points to in the end."""
    seen = []
    while isinstance(field, models.ForeignKey):
        # A relation that is mistyped, or leads back to itself, is for Django's checks to report.
        if isinstance(field.remote_field.model, str) or field in seen:
            return None
        seen.append(field)
        try:
            field = field.target_field
        except FieldDoesNotExist:
            return None
    return field


def id_field(field: object) -> IdField | None:
    """The ID field whose values `field` holds, if it holds any."""
    source = source_field(field)
    return source if isinstance(source, IdField) else None


def issuing_fields(fields: list[AnyField] | tuple[AnyField, ...]) -> list[IdField]:
    return [field for field in fields if isinstance(field, IdField) and field.auto]


def key_chain(model: ModelOrInstance) -> list[AnyField]:
    """A model's primary key and, for as long as that links to a parent, the parent's."""
    chain: list[AnyField] = [model._meta.pk]
    while (link := chain[-1]).remote_field and link.remote_field.parent_link:
        parents = [parent for parent, field in link.model._meta.parents.items() if field is link]
        if not parents:
            break
        chain.append(parents[0]._meta.pk)
    return chain


def field_at(model: ModelOrInstance | None, path: str) -> Any:
    """The field that "pk", "author_id" or "post__author" names, or None."""
    field: Any = None
    for name in path.split("__"):
        if model is None or isinstance(model, str):
            return None
        try:
            field = model._meta.pk if name == "pk" else model._meta.get_field(name)
        except FieldDoesNotExist:
            return None
        model = field.related_model
    return field


def id_field_at(model: ModelOrInstance | None, path: str) -> IdField | None:
    """The ID field behind a path, if reading that path gives a number and not an object."""
    field = field_at(model, path)
    reads_number = path.rpartition("__")[2] in ("pk", getattr(field, "attname", None))
    return id_field(field) if reads_number else None


def path_to_id(model: type[models.Model], path: str) -> str | None:
    """Spell a path out to the ID field that it leads to, as "pk" to "post_ptr__id"."""
    field = field_at(model, path)
    if not id_field(field):
        return None
    names = [*path.split("__")[:-1], field.name]
    while field.is_relation:
        field = field.target_field
        names.append(field.name)
    return "__".join(names)


def get_transform(original: Callable[..., object], link: AnyField, name: str) -> object:
    """Give a link the transforms of the ID that it leads to, so that pk__created_at works."""
    found = original(link, name)
    if found is None and (target := id_field(link)):
        return target.get_transform(name)
    return found
