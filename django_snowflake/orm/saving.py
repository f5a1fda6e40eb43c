"""Saving and validating one instance whose key may have been drawn already."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from django.db import models

from .base import IdField
from .paths import issuing_fields, key_chain

M = TypeVar("M", bound=models.Model)


def assign_ids(objs: Iterable[M]) -> list[M]:
    """Give each instance that has no key its ID now, with no query. Returns them as a list."""
    instances = list(objs)
    keys = {model: _issuing_key(model) for model in set(map(type, instances))}
    for instance in instances:
        key, links = keys[type(instance)], key_chain(instance)[:-1]
        if getattr(instance, links[0].attname if links else key.attname) is not None:
            continue
        # An instance that was deleted or cloned still has its parents' keys, and needs a new one.
        known = (getattr(instance, field.attname) for field in (*links, key))
        value = next(filter(None, known), None) if instance._state.adding else None
        if value is None:
            instance._state.adding = True
            value = key.draw_for(instance)
            key.mark_drawn(instance, value)
        for field in (*links, key):
            setattr(instance, field.attname, value)
    return instances


def _issuing_key(model: type[models.Model]) -> IdField:
    if not issubclass(model, models.Model):
        raise TypeError(f"assign_ids() takes model instances, not {model.__name__}.")
    if keys := issuing_fields(key_chain(model)[-1].model._meta.pk_fields):
        return keys[0]
    raise TypeError(
        f"The primary key of {model._meta.label} issues no IDs. Make it a SnowflakeAutoField."
    )


def save_table(
    original: Callable[..., bool],
    instance: models.Model,
    raw: bool = False,
    cls: type[models.Model] = models.Model,
    force_insert: object = False,
    force_update: bool = False,
    using: str | None = None,
    update_fields: Collection[str] | None = None,
    **more: object,
) -> bool:
    """Steer Model._save_table()'s choice between INSERT and UPDATE, for a key that was drawn."""

    def save() -> bool:
        return original(
            instance, raw, cls, force_insert, force_update, using, update_fields, **more
        )

    state = instance._state
    if raw or force_insert or not (keys := issuing_fields(cls._meta.pk_fields)):
        return save()
    key, adding = keys[0], state.adding
    if key in getattr(state, "stored_keys", ()):  # A new child of a parent that exists.
        force_update = True
    elif not (force_update or update_fields):
        if key.early:  # Django sees to this itself, except in a composite key.
            force_insert = adding or getattr(instance, key.attname) is None
        else:
            force_insert = key.is_drawn(instance)
    if key.early or force_insert or not key.has_db_default():
        return save()
    # Django never updates a new instance whose key has a default, but an auto field has to.
    state.adding = adding and getattr(instance, key.attname) is None
    try:
        return save()
    finally:
        state.adding = adding


def validate_unique(
    original: Callable[..., None],
    instance: models.Model,
    exclude: Collection[str] | None = None,
    **more: object,
) -> None:
    """Spare the query for an ID that was just drawn."""
    exclude = set(exclude or ())
    for field in issuing_fields(instance._meta.concrete_fields):
        if field.name not in exclude and field.is_drawn(instance):
            exclude.add(field.name)
    original(instance, exclude=exclude, **more)
