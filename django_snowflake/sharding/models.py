from collections.abc import Collection
from typing import Any, ClassVar

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

from ..core.errors import ShardMismatch
from ..models import SnowflakeModel
from .fields import ShardedIdField
from .guards import only_shard
from .queryset import ShardedQuerySet
from .routers import Unrouted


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

    def __getstate__(self) -> dict[str, object]:
        self.id  # noqa: B018 - A copy keeps the ID, so it is drawn now if it can be.
        return super().__getstate__()
