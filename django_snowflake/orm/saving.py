"""Saving and validating the instances of a model that has an ID field.

Django counts on a new instance's key being None until its row is saved. With a SnowflakeField it
never is, so the choice between INSERT and UPDATE has to be made here, also for a child's parent.
"""

from collections.abc import Callable, Collection, Iterable
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar

from django.db import models, router

from .. import patches
from .fields import AnyField, IdField
from .paths import get_transform, id_field, issuing_fields, key_chain, source_field


def inherited_keys(model: type[models.Model]) -> list[tuple[IdField, list[AnyField]]]:
    """Return each SnowflakeField that comes from a parent, with the links that lead to it."""
    parents = (model._meta.concrete_model or model)._meta.parents
    chains = ([link, *key_chain(parent)] for parent, link in parents.items() if link)
    return [(key, chain) for chain in chains if isinstance(key := chain[-1], IdField) and key.early]


def note_defaults(
    original: Callable[..., None], instance: models.Model, /, *args: object, **kwargs: object
) -> None:
    """Remember which fields were left at their defaults, in case the parent's row exists."""
    original(instance, *args, **kwargs)
    if args or "pk" in kwargs:  # It is being loaded, or claims the key as any new row does.
        return
    values = vars(instance)
    vars(instance._state)["defaults"] = {
        field.attname: deepcopy(value) if isinstance(value, dict | list) else value
        for field in instance._meta.concrete_fields
        if not (field.primary_key or field.name in kwargs or field.attname in kwargs)
        for value in [values.get(field.attname)]
    }


def save_base(
    original: Callable[..., None],
    instance: models.Model,
    raw: bool = False,
    force_insert: object = False,
    force_update: bool = False,
    using: str | None = None,
    update_fields: Collection[str] | None = None,
    **more: object,
) -> None:
    """Settle which row is a child's parent, before Model.save_base() writes either."""
    save = partial(
        original,
        raw=raw,
        force_update=force_update,
        using=using,
        update_fields=update_fields,
        **more,
    )
    if raw or not (keys := inherited_keys(type(instance))):
        return save(instance, force_insert=force_insert)
    state, updating = instance._state, bool(force_update or update_fields)
    if not state.adding and instance.pk is None:  # It was cloned or deleted, so it starts afresh.
        state.adding = True
        for field in (field for _, chain in keys for field in chain):
            setattr(instance, field.attname, None)
    elif state.adding:
        vars(state)["stored_keys"] = [
            key for key, chain in keys if _follow_link(instance, key, chain, using) or updating
        ]
        if not updating:
            force_insert = force_insert or True  # A new child never overwrites another.
    try:
        save(instance, force_insert=force_insert)
    finally:
        vars(state).pop("stored_keys", None)
    vars(state).pop("defaults", None)
    return None


def _follow_link(
    instance: models.Model, key: IdField, chain: list[AnyField], using: str | None
) -> bool:
    """Take the key that a link to a parent was given, and say whether that parent exists.

    If it does, its row keeps every value that the child has not been given.
    """
    given = (getattr(instance, link.attname) for link in chain[:-1])
    pk = next((value for value in given if value is not None), None)
    if pk is None:
        return False
    for field in chain[1:]:
        setattr(instance, field.attname, pk)
    defaults = getattr(instance._state, "defaults", None)
    if defaults is None or key.is_newly_issued(instance):
        return False
    using = using or router.db_for_write(type(instance), instance=instance)
    for parent in (field.model for field in chain[1:]):
        untouched = [
            field.attname
            for field in parent._meta.concrete_fields
            if field.attname in defaults
            and (
                vars(instance).get(field.attname) == defaults[field.attname]
                or (isinstance(field, IdField) and field.is_newly_issued(instance))
            )
        ]
        for row in parent._base_manager.using(using).filter(pk=pk).values("pk", *untouched):
            for name in untouched:
                setattr(instance, name, row[name])
            return True
    return False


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
    if key in getattr(state, "stored_keys", ()):  # A new child of a parent that exists.
        force_update = True
    elif not (force_update or update_fields):
        if key.early:  # Django sees to this itself, except in a composite key.
            force_insert = adding or getattr(instance, key.attname) is None
        else:
            force_insert = key.is_newly_issued(instance)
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
    patches.install("an ID field")
    model._has_id_field = True  # type: ignore[attr-defined]
    patches.extend_model(model, "_save_table", save_table)
    patches.extend_model(model, "validate_unique", validate_unique)


def prepare(sender: type[models.Model], **kwargs: object) -> None:
    """Prepare a model that has its key from another model."""
    if sender._meta.proxy:
        return
    if hasattr(sender, "_has_id_field") and (keys := inherited_keys(sender)):
        patches.extend_model(sender, "__init__", note_defaults)
        # The parent gets this one, so that a child's own save_base() runs before it.
        if not hasattr(sender, "_settles_parents"):
            parent: Any = keys[0][0].model
            parent._settles_parents = True
            patches.extend_model(parent, "save_base", save_base)
    # A link whose target is not loaded yet may turn out to lead to an ID field.
    link = sender._meta.pk
    if isinstance(link, models.OneToOneField) and (id_field(link) or source_field(link) is None):
        vars(link)["get_transform"] = partial(get_transform, type(link).get_transform, link)


models.signals.class_prepared.connect(prepare)
