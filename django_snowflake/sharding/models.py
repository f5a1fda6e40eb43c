"""ShardedModel and its primary key."""

from collections.abc import Callable, Collection, Mapping
from itertools import count
from typing import Any, ClassVar

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models
from django.db.models import Model
from django.db.models.fields.related import lazy_related_operation
from django.db.models.signals import pre_save
from django.utils.functional import cached_property

from ..core.errors import ShardError, ShardMismatch
from ..core.layout import bits_of
from ..fields import SnowflakeField
from ..models import SnowflakeModel
from ..orm.early import LazyId
from ..orm.fields import Get, Set
from ..postgres.function import NextId
from ..runtime import next_id
from .guards import before_save, check_values, only_shard
from .keys import databases, is_sharded, owner_of, shard_in
from .queryset import ShardedQuerySet
from .routers import Unrouted, checking_uniqueness, set_to


class ShardedIdField(SnowflakeField[Set, Get]):
    """The primary key of a ShardedModel. It holds the shard of the model's `shard_key`."""

    public_path = "django_snowflake.sharding.ShardedIdField"
    non_db_attrs = (*SnowflakeField.non_db_attrs, "shard_key")
    sharded = True

    def __init__(self, *args: Any, shard_key: str | None = None, **kwargs: Any) -> None:
        # A migration's models have fields but no class attributes, so the field keeps this.
        self.shard_key = shard_key
        super().__init__(*args, **kwargs)

    def contribute_to_class(self, cls: type[models.Model], *args: Any, **kwargs: Any) -> None:
        self.shard_key = getattr(cls, "shard_key", self.shard_key)
        super().contribute_to_class(cls, *args, **kwargs)

    def deconstruct(self) -> Any:
        name, path, args, kwargs = super().deconstruct()
        return name, path, args, kwargs | {"shard_key": self.shard_key}

    @cached_property
    def key_field(self) -> Any:
        return self.model._meta.get_field(str(self.shard_key))

    def databases(self, model: type[models.Model]) -> list[str]:
        return databases()

    def check_values(self, instance: models.Model, values: Mapping[str, object]) -> None:
        check_values(instance, values)

    def key_shard(self, instance: models.Model) -> int | None:
        # Not getattr(), which would query for a field that __init__() has not reached yet.
        return shard_in(self.key_field, instance.__dict__.get(self.key_field.attname))

    @property
    def db_returning(self) -> bool:
        """Return True without worker bits, where only the shard's function can issue IDs."""
        return not self.layout.worker_bits

    @cached_property
    def _get_default(self) -> Callable[[], object]:
        return lambda: None if self.db_returning else AwaitingShard(self)

    def issue_for(self, instance: models.Model) -> int:
        if self.db_returning:
            raise ShardError(
                "With a layout that has no worker bits, only the database can issue this ID. "
                "Save the instance to get it."
            )
        id_ = AwaitingShard(self).value_for(instance)
        if id_ is None:
            raise ShardError(f"An ID holds its shard, so set {self.shard_key} first.")
        return id_

    def pre_save(self, model_instance: models.Model, add: bool) -> object:
        value = super().pre_save(model_instance, add)
        if value is None and self.db_returning:
            return NextId(schema=schema_of(self.key_shard(model_instance)))
        return value


class AwaitingShard(LazyId):
    """Reads as None until the shard key is set."""

    __slots__ = ("_field",)

    def __init__(self, field: ShardedIdField[Any, Any]) -> None:
        super().__init__(next_id)
        self._field = field

    def value_for(self, instance: models.Model) -> int | None:
        shard = self._field.key_shard(instance)
        if shard is None:
            return None
        # The generator leaves the shard bits 0, and its IDs are unique without them.
        bits = bits_of(self._field.layout)
        ids = (self._candidate(n) | shard << bits.shift["shard"] for n in count())
        # Adding the shard can make a round number of one that was not.
        return next(
            id_ for id_ in ids if not ((r := bits.rounding_at(id_)) and r.next_round(id_) == id_)
        )

    def __reduce__(self) -> tuple[object, ...]:
        return AwaitingShard, (self._field,)


def schema_of(shard: int | None) -> str:
    return f"shard_{shard}"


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
        with set_to(checking_uniqueness, True):
            super().validate_unique(exclude)

    def __getstate__(self) -> dict[str, object]:
        self.id  # noqa: B018 - A copy keeps the ID, so it is issued now if it can be.
        return super().__getstate__()


def prepare_model(sender: type[Model], **kwargs: object) -> None:
    # The table of a many-to-many field is made before its model has inherited any fields.
    lazy_related_operation(_guard, sender, owner_of(sender)._meta.model)


def _guard(model: type[Model], owner: type[Model]) -> None:
    if not is_sharded(owner):
        return
    pre_save.connect(before_save, sender=model)
    if model is not owner and model.__module__ != "__fake__":
        model._meta.local_managers = []
        model.add_to_class("objects", ShardedQuerySet.as_manager())
