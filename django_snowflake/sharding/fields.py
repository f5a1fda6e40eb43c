from collections.abc import Callable, Mapping
from typing import Any

from django.db import models
from django.utils.functional import cached_property

from ..core.errors import ShardError
from ..core.layout import bits_of
from ..fields import SnowflakeField
from ..orm.base import Get, Set
from ..orm.early import LazyId
from ..postgres.expressions import NextId
from ..runtime import next_id
from .columns import shard_in
from .guards import check_values
from .keys import databases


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
        """Without worker bits, only the shard's function can issue IDs safely."""
        return not self.layout.worker_bits

    @cached_property
    def _get_default(self) -> Callable[[], object]:
        return lambda: None if self.db_returning else AwaitingShard(self)

    def draw_for(self, instance: models.Model) -> int:
        if self.db_returning:
            raise ShardError(
                "With a layout that has no worker bits, only the database can issue this ID. "
                "Save the instance to get it."
            )
        if (id_ := AwaitingShard(self).value_for(instance)) is None:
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
        if (shard := self._field.key_shard(instance)) is None:
            return None
        # The generator leaves the shard bits 0, and its IDs are unique without them.
        return int(self) | shard << bits_of(self._field.layout).shift["shard"]

    def __reduce__(self) -> tuple[object, ...]:
        return AwaitingShard, (self._field,)


def schema_of(shard: int | None) -> str:
    return f"shard_{shard}"
