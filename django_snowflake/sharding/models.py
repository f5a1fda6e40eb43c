from collections.abc import Collection
from typing import Any, ClassVar

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db.models import Model
from django.db.models.fields.related import lazy_related_operation
from django.db.models.signals import m2m_changed, pre_save

from ..core.errors import ShardMismatch
from ..models import SnowflakeModel
from .columns import is_sharded, owner_of
from .fields import ShardedIdField
from .guards import before_link, before_save, only_shard
from .queryset import ShardedQuerySet
from .routers import Unrouted
from .uniqueness import in_every_database


class ShardedModel(SnowflakeModel):
    """A model whose rows live on the shard of the field that `shard_key` names.

    If that is a foreign key to another ShardedModel, a row lives with its parent.
    """

    shard_key: ClassVar[str]

    id = ShardedIdField(verbose_name="ID")

    objects: ClassVar[Any] = ShardedQuerySet.as_manager()
    _unfiltered: ClassVar[Any] = ShardedQuerySet.as_manager()  # `objects` may be replaced.

    class Meta:
        abstract = True
        base_manager_name = "_unfiltered"

    def save(self, *args: Any, using: str | None = None, **kwargs: Any) -> None:
        super().save(*args, using=None if isinstance(using, Unrouted) else using, **kwargs)

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        super().clean_fields(exclude)
        try:
            only_shard(self)
        except ShardMismatch as error:
            raise ValidationError({NON_FIELD_ERRORS: str(error)}) from None

    def validate_unique(self, exclude: Collection[str] | None = None) -> None:
        with in_every_database():
            super().validate_unique(exclude)

    def __getstate__(self) -> dict[str, object]:
        self.id  # noqa: B018 - A copy keeps the ID, so it is drawn now if it can be.
        return super().__getstate__()


def prepare_model(sender: type[Model], **kwargs: object) -> None:
    """Receives class_prepared."""
    # The table of a many-to-many field is made before its model has inherited any fields.
    lazy_related_operation(_guard, sender, owner_of(sender)._meta.model)


def _guard(model: type[Model], owner: type[Model]) -> None:
    if not is_sharded(owner):
        return
    pre_save.connect(before_save, sender=model)
    m2m_changed.connect(before_link, sender=model)
    if model is not owner and model.__module__ != "__fake__":
        model._meta.local_managers = []
        model.add_to_class("objects", ShardedQuerySet.as_manager())
