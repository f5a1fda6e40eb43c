"""What a model needs, beyond the field, once it has an ID field or inherits its key from one."""

from typing import Any

from django.db import models
from django.db.models.fields.related import lazy_related_operation
from django.db.models.signals import class_prepared, pre_save
from django.dispatch import receiver

from .base import IdField
from .lookups import CreatedAt, Shard, WorkerId
from .queryset import SnowflakeQuerySet


@receiver(class_prepared)
def _prepare(sender: Any, **kwargs: Any) -> None:
    options = sender._meta
    if any(isinstance(field, IdField) for field in options.local_fields):
        # A manager on SnowflakeModel would hide the one of another base, such as AbstractUser.
        for manager in options.local_managers:
            if manager._queryset_class is models.QuerySet:
                manager._queryset_class = SnowflakeQuerySet
        options._expire_cache()
    if isinstance(options.pk, models.OneToOneField):
        lazy_related_operation(_offer_parts, sender, options.pk.remote_field.model)
    if _inherited_key(sender):
        pre_save.connect(_align_keys, sender=sender)


def _offer_parts(model: Any, target: Any) -> None:
    """Make pk__created_at work where the primary key is a link to another model."""
    for transform in (CreatedAt, Shard, WorkerId):
        if target._meta.pk.get_transform(transform.lookup_name) is transform:
            model._meta.pk.register_lookup(transform)


def _inherited_key(model: Any) -> list[Any]:
    """The chain of parent links from the primary key, ending in an ID that is issued. Or []."""
    chain = [model._meta.pk]
    while chain[-1] and chain[-1].remote_field and chain[-1].remote_field.parent_link:
        link = chain[-1]
        parents = [parent for parent, field in link.model._meta.parents.items() if field is link]
        chain.append(parents[0]._meta.pk if parents else None)
    return chain if len(chain) > 1 and isinstance(chain[-1], IdField) and chain[-1].auto else []


def _align_keys(sender: Any, instance: Any, raw: bool, **kwargs: Any) -> None:
    """Django copies a child's key to its parent's only if that is None, and an ID never is."""
    if raw or not (chain := _inherited_key(sender)):
        return
    if instance._state.adding:
        keys = (getattr(instance, field.attname) for field in chain)
        key = next((key for key in keys if key is not None), None)
    elif instance.pk is None:  # Cloned or deleted: the parent's row is no longer this one's.
        key, instance._state.adding = None, True
    else:
        return
    for field in chain[1:]:
        setattr(instance, field.attname, key)
