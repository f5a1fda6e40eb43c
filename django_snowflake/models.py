"""The abstract base model."""

from typing import cast

from django.db import models

from .core.layout import DecodedId, decode_for_display
from .fields import SnowflakeField
from .orm.queryset import SnowflakeQuerySet
from .orm.saving import assign_ids

__all__ = ["SnowflakeModel", "SnowflakeQuerySet", "assign_ids"]


class SnowflakeModel(models.Model):
    """A model whose `id` is a snowflake, there from the moment an instance is made."""

    # Do not add a property with a name such as created_at. If a project's mixin declares a
    # column of that name, Django can silently drop the column in favour of the property.
    id = SnowflakeField(verbose_name="ID")

    class Meta:
        abstract = True

    @property
    def decoded_id(self) -> DecodedId | None:
        """Return the parts of `id`, or None if the row is deleted or a counter gave its key."""
        layout = cast("SnowflakeField", self._meta.get_field("id")).layout
        return decode_for_display(layout, self.id)
