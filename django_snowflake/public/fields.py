from typing import Any

from django.db import models
from django.db.models.expressions import Col
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _

from ..core.text import exact_id
from ..orm.public import PublicField
from . import hooks
from .codec import Codec
from .lookups import LOOKUPS


class PublicIdField(PublicField):
    """The primary key, encrypted, after a prefix that names the model. It has no column."""

    description = _("public ID")

    def __init__(self, prefix: str, *, verbose_name: Any = description) -> None:
        self.prefix, self._codec = prefix, Codec(prefix)
        super().__init__(verbose_name, editable=False, blank=True, unique=True, serialize=False)

    def encode(self, key: int) -> str:
        """The public ID for a primary key."""
        if type(key) is not int or not -(2**63) <= key < 2**63:
            key = exact_id(key)
        return self._codec.encode(key)

    def decode(self, text: object) -> int:
        """The primary key inside a public ID, or InvalidId."""
        return self._codec.decode(text)

    def contribute_to_class(
        self, cls: type[models.Model], name: str, private_only: bool = False
    ) -> None:
        hooks.install()
        # Django leaves a private field out of migrations, and copies it to each subclass.
        super().contribute_to_class(cls, name, private_only=True)
        setattr(cls, name, self)

    def __get__(self, instance: Any, owner: Any) -> Any:
        if instance is None:
            return self
        return None if (key := instance.pk) is None else self.encode(key)

    def __set__(self, instance: models.Model, value: object) -> None:
        if value is not None and value != self.__get__(instance, None):  # full_clean() sets it.
            raise AttributeError(
                f"{self.name} is made from the primary key, and cannot be set. To set that, "
                f"use {self.model.__name__}.{self.name}.decode()."
            )

    def get_attname_column(self) -> Any:
        return self.name, None

    def get_col(self, alias: str, output_field: object = None) -> Col:
        return Col(alias, self.model._meta.pk, self)

    @cached_property
    def cached_col(self) -> Col:
        return self.get_col(self.model._meta.db_table)

    def from_db_value(self, value: int | None, *context: object) -> str | None:
        return None if value is None else self.encode(value)

    def get_lookup(self, lookup_name: str) -> Any:
        return LOOKUPS.get(lookup_name)

    def deconstruct(self) -> Any:
        return self.name, "django_snowflake.public.PublicIdField", [self.prefix], {}
