"""The abstract base model."""

from typing import cast

from django.db import models

from .core.layout import DecodedId
from .fields import SnowflakeField
from .orm.queryset import SnowflakeQuerySet
from .orm.saving import assign_ids

__all__ = ["SnowflakeModel", "SnowflakeQuerySet", "assign_ids"]


class SnowflakeModel(models.Model):
    """A model whose `id` is a snowflake, there from the moment an instance is made."""

    # No property here may have a likely column's name, such as created_at: through an abstract
    # base in between, it would silently remove the column that a project's own mixin declares.
    id = SnowflakeField(verbose_name="ID")

    class Meta:
        abstract = True

    @property
    def decoded_id(self) -> DecodedId:
        """The creation time, worker and sequence inside `id`."""
        return cast("SnowflakeField", self._meta.get_field("id")).layout.decode(self.id)
