"""Multi-table inheritance from a model whose instances have their key before they are saved.

A child that is given a link to a parent leaves the parent's other fields deferred. So reading one
loads the stored value, and save() can write whatever the instance holds.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from django.db import models, router

from ..patches import extend_model
from .fields import AnyField, IdField
from .paths import key_chain

Original = Callable[..., None]


def prepare_child(child: type[models.Model]) -> None:
    if not (keys := inherited_keys(child)):
        return
    extend_model(child, models.Model.__init__, initialize)
    # The parent gets these, so that a child's own methods run before them.
    if not hasattr(child, "_settles_parents"):
        parent: Any = keys[0][0].model
        parent._settles_parents = True
        extend_model(parent, models.Model.delete, delete)
        extend_model(parent, models.Model.refresh_from_db, refresh_from_db)
        extend_model(parent, models.Model.save, save)
        extend_model(parent, models.Model.save_base, save_base)


def inherited_keys(model: type[models.Model]) -> list[tuple[IdField, list[AnyField]]]:
    """Return each SnowflakeField that comes from a parent, with the links that lead to it."""
    parents = (model._meta.concrete_model or model)._meta.parents
    chains = ([link, *key_chain(parent)] for parent, link in parents.items() if link)
    return [(key, chain) for chain in chains if isinstance(key := chain[-1], IdField) and key.early]


def initialize(original: Original, child: models.Model, /, *args: object, **kwargs: Any) -> None:
    if args or "pk" in kwargs:  # It is being loaded, or claims the key as any new row does.
        original(child, *args, **kwargs)
        return
    unnamed: dict[AnyField, object] = {}
    for _, chain in inherited_keys(type(child)):
        given = (
            getattr(kwargs.get(link.name), "pk", kwargs.get(link.attname)) for link in chain[:-1]
        )
        if (pk := next((value for value in given if value is not None), None)) is not None:
            unnamed |= dict.fromkeys(chain[1].model._meta.concrete_fields, models.DEFERRED)
            unnamed |= dict.fromkeys(chain, pk)
    for field, value in unnamed.items():
        if field.name not in kwargs and not field.generated:
            kwargs.setdefault(field.attname, value)
    original(child, **kwargs)
    vars(child._state)["may_follow_links"] = True
    if unnamed and child.pk is None:  # Django loads no deferred field without a primary key.
        _load_deferred(child, None)


def _load_deferred(child: models.Model, using: str | None) -> set[str]:
    """Give a new child's deferred fields their parent's values, and return their names."""
    loaded: set[str] = set()
    for _, chain in inherited_keys(type(child)) if child._state.adding else ():
        fields = chain[1].model._meta.concrete_fields
        deferred = [f for f in fields if f.attname not in vars(child) and not f.generated]
        if deferred and (pk := _linked_key(child, chain)) is not None:
            values = _values_of_parent(child, chain, pk, deferred, using)
            for field in deferred:
                name = field.attname
                setattr(child, name, values[name] if name in values else field.get_default())
                loaded.add(name)
    return loaded


def _linked_key(child: models.Model, chain: list[AnyField]) -> object:
    given = (getattr(child, link.attname) for link in chain[:-1])
    return next((value for value in given if value is not None), None)


def _values_of_parent(
    child: models.Model, chain: list[Any], pk: object, fields: list[AnyField], using: str | None
) -> dict[str, object]:
    """Read the nearest parent that has a row, or else the unsaved one that the child was given."""
    using = using or router.db_for_write(type(child), instance=child)
    for parent in (key.model for key in chain[1:]):
        names = [field.attname for field in fields if field in parent._meta.concrete_fields]
        for row in parent._base_manager.using(using).filter(pk=pk).values("pk", *names):
            return dict(row)
    unsaved = chain[0].get_cached_value(child, None)
    return {field.attname: getattr(unsaved, field.attname) for field in fields} if unsaved else {}


def refresh_from_db(
    original: Original, instance: models.Model, /, *args: object, **kwargs: Any
) -> None:
    """Load a deferred field from the parent's table, since a new child has no row of its own."""
    fields = kwargs.get("fields")  # Django passes it by name when a deferred field is read.
    if not (fields and _load_deferred(instance, kwargs.get("using")).issuperset(fields)):
        original(instance, *args, **kwargs)


def save(original: Original, instance: models.Model, /, *args: object, **kwargs: Any) -> None:
    # Django would take deferred fields as a sign that the child's own row exists.
    _load_deferred(instance, kwargs.get("using"))
    return original(instance, *args, **kwargs)


def save_base(
    original: Original,
    instance: models.Model,
    raw: bool = False,
    force_insert: object = False,
    force_update: bool = False,
    using: str | None = None,
    update_fields: Collection[str] | None = None,
    **more: object,
) -> None:
    """Settle which parents may have a row already, before Model.save_base() writes any."""
    save = partial(
        original,
        raw=raw,
        force_update=force_update,
        using=using,
        update_fields=update_fields,
        **more,
    )
    state, updating = instance._state, bool(force_update or update_fields)
    is_settled = hasattr(state, "stored_keys")  # A child of two parents comes here twice.
    if raw or is_settled or not (keys := inherited_keys(type(instance))):
        return save(instance, force_insert=force_insert)
    stored_keys = []
    if state.adding:
        stored_keys = [key for key, chain in keys if _follow_link(instance, key, chain) or updating]
        if not updating:
            force_insert = force_insert or True  # A new child never overwrites another.
    elif instance.pk is None and getattr(state, "has_kept_parents", False):
        stored_keys = [key for key, _ in keys]
    elif instance.pk is None:  # It was cloned or deleted, so it starts afresh.
        state.adding = True
        for field in (field for _, chain in keys for field in chain):
            setattr(instance, field.attname, None)
    vars(state)["stored_keys"] = stored_keys
    try:
        save(instance, force_insert=force_insert)
    finally:
        del vars(state)["stored_keys"]
    for note in ("may_follow_links", "has_kept_parents"):
        vars(state).pop(note, None)
    return None


def _follow_link(child: models.Model, key: IdField, chain: list[AnyField]) -> bool:
    """Take the key that a link to a parent was given, and say whether that parent may exist."""
    if (pk := _linked_key(child, chain)) is None:
        return False
    for field in chain[1:]:
        setattr(child, field.attname, pk)
    return hasattr(child._state, "may_follow_links") and not key.is_newly_issued(child)


def delete(
    original: Callable[..., object],
    instance: models.Model,
    /,
    *args: object,
    **kwargs: object,
) -> object:
    """Note whether the parents' rows are left, for a later save() to use them again."""
    deleted = original(instance, *args, **kwargs)
    vars(instance._state)["has_kept_parents"] = kwargs.get("keep_parents", any(args[1:2]))
    return deleted
