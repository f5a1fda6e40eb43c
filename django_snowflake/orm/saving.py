"""Saving and validating the instances of a model that has an ID field.

Django counts on a new instance's key being None until its row is saved. With a SnowflakeField it
never is, so the choice between INSERT and UPDATE has to be made here.
"""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import TypeVar

from django.db import models

from ..patches import extend_model
from . import patches
from .fields import IdField
from .paths import get_transform, id_field, issuing_fields, key_chain, source_field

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
            value = key.issue_for(instance)
            key.record_issued(instance, value)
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
    """Steer Model._save_table()'s choice between INSERT and UPDATE, for a key that was issued."""

    def save() -> bool:
        return original(
            instance, raw, cls, force_insert, force_update, using, update_fields, **more
        )

    state = instance._state
    if raw or force_insert or not (keys := issuing_fields(cls._meta.pk_fields)):
        return save()
    key, adding = keys[0], state.adding
    has_stored_parent = key in getattr(state, "stored_keys", ())
    if not (has_stored_parent or force_update or update_fields):
        if key.early:  # Django sees to this itself, except in a composite key.
            force_insert = adding or getattr(instance, key.attname) is None
        else:
            force_insert = key.is_newly_issued(instance)
    if not has_stored_parent and (key.early or force_insert or not key.has_db_default()):
        return save()
    # Django never updates a new instance whose key has a default. But an auto field has to, and so
    # has the child of a stored parent.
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
    """Spare the query for an ID that was just issued."""
    exclude = set(exclude or ())
    for field in issuing_fields(instance._meta.concrete_fields):
        if field.name not in exclude and field.is_newly_issued(instance):
            exclude.add(field.name)
    original(instance, exclude=exclude, **more)


def adopt(model: type[models.Model]) -> None:
    """Prepare a model as an ID field joins it. AppConfig.ready() would be too late."""
    if model._meta.abstract or hasattr(model, "_has_id_field"):
        return
    patches.install()
    model.add_to_class("_has_id_field", True)
    extend_model(model, models.Model._save_table, save_table)  # type: ignore[attr-defined]
    extend_model(model, models.Model.validate_unique, validate_unique)


def prepare(sender: type[models.Model], **kwargs: object) -> None:
    """Prepare a model that has its key from another model."""
    if sender._meta.proxy:
        return
    if hasattr(sender, "_has_id_field") and sender._meta.parents:
        from .inheritance import prepare_child

        prepare_child(sender)
    # A link whose target is not loaded yet may turn out to lead to an ID field.
    link = sender._meta.pk
    if isinstance(link, models.OneToOneField) and (id_field(link) or source_field(link) is None):
        vars(link)["get_transform"] = partial(get_transform, type(link).get_transform, link)


models.signals.class_prepared.connect(prepare)
