"""Multi-table inheritance from a model whose instances have their ID from the start.

Django counts on a new instance's key being None until the parent's row is saved. Here it never is.
"""

from collections.abc import Callable, Collection
from copy import deepcopy
from functools import partial

from django.db import models, router

from .base import AnyField, IdField
from .paths import key_chain


def inherited_keys(model: type[models.Model]) -> list[tuple[IdField, list[AnyField]]]:
    """Each such ID that the model has from a parent, with the chain of links that ends in it."""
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
    if (pk := next((value for value in given if value is not None), None)) is None:
        return False
    for field in chain[1:]:
        setattr(instance, field.attname, pk)
    defaults = getattr(instance._state, "defaults", None)
    if defaults is None or key.is_drawn(instance):
        return False
    using = using or router.db_for_write(type(instance), instance=instance)
    for parent in (field.model for field in chain[1:]):
        untouched = [
            field.attname
            for field in parent._meta.concrete_fields
            if field.attname in defaults
            and (
                vars(instance).get(field.attname) == defaults[field.attname]
                or (isinstance(field, IdField) and field.is_drawn(instance))
            )
        ]
        for row in parent._base_manager.using(using).filter(pk=pk).values("pk", *untouched):
            for name in untouched:
                setattr(instance, name, row[name])
            return True
    return False
