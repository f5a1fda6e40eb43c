from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from django.core.exceptions import FieldError
from django.db import models
from django.db.models.expressions import Case, Col, Func
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _

from .. import patches
from ..core.text import exact_id
from ..orm.models import adopt
from ..orm.paths import key_chain
from ..orm.public import PublicField
from .codec import Codec
from .lookups import LOOKUPS
from .models import initialize, save
from .queries import PublicCol, type_for

_CharField = models.CharField[str, str] if TYPE_CHECKING else models.CharField


class PublicIdField(PublicField, _CharField):  # type: ignore[misc,valid-type]
    """The primary key, encrypted, after a prefix that names the model. It has no column.

    To code that loops over a model's fields, it is text that may be left out.
    """

    description = _("public ID")

    def __init__(self, prefix: str, *, verbose_name: Any = description) -> None:
        self.prefix, self._codec = prefix, Codec(prefix)
        super().__init__(
            verbose_name, editable=False, blank=True, unique=True, serialize=False, default=None
        )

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
        before = getattr(self, "model", None)
        if before and not issubclass(cls, before):
            # A package has copied the model's fields, as into a table of its history.
            self.copied_key = self.copied_key or key_chain(before)[-1].attname
        for cached in ("in_queries", "cached_col"):
            self.__dict__.pop(cached, None)
        # Django leaves a private field out of migrations, and copies it to each subclass.
        super().contribute_to_class(cls, name, private_only=True)
        if not cls._meta.abstract:
            adopt(cls)  # If its key is a link, it has no ID field that would do this.
            patches.install("a public ID")
            if not getattr(self, "mti_inherited", False):
                patches.extend_model(cls, "save", save)
                if not self.copied_key:
                    patches.extend_model(cls, "__init__", partial(initialize, self))
        setattr(cls, name, self)

    def _of_key(self, key: Any) -> str | None:
        """None while there is no key, or the database has yet to give one."""
        return None if key is None or hasattr(key, "resolve_expression") else self.encode(key)

    def __get__(self, instance: Any, owner: Any) -> Any:
        if instance is None:
            return self
        key = getattr(instance, self.copied_key or "pk")
        return self.encode(key) if type(key) is int else self._of_key(key)

    def __set__(self, instance: Any, value: object) -> None:
        # Model.full_clean() and history tables set it to the value that it has already.
        if value and self.encode(self.decode(value)) != self.__get__(instance, None):
            raise AttributeError(
                f"{self.name} is made from the primary key, and cannot be set. To make a row with "
                f"a given public ID, pass it to {self.model.__name__}() or to create()."
            )

    def get_attname_column(self) -> Any:
        return self.name, None

    @cached_property
    def in_queries(self) -> Any:
        options = self.model._meta
        key: Any = options.get_field(self.copied_key) if self.copied_key else options.pk
        return type_for(self.prefix)(self, key)

    def get_col(self, alias: str, output_field: object = None) -> Col:
        return PublicCol(alias, self.in_queries)

    @cached_property
    def cached_col(self) -> Col:
        return self.get_col(self.model._meta.db_table)

    def from_db_value(self, value: int | None, expression: Any, connection: object) -> str | None:
        """For an expression that is given this field as its output_field."""
        parts = expression.get_source_fields() if isinstance(expression, Case | Func) else ()
        if any(isinstance(part, PublicField) and part.prefix != self.prefix for part in parts):
            raise FieldError(f"One column cannot mix {self} with another kind of public ID.")
        return self._of_key(value)

    def get_db_prep_save(self, value: object, connection: object) -> NoReturn:
        raise FieldError(f"{self} is made from the primary key. Leave it out of update().")

    @classmethod
    def get_lookups(cls) -> Any:
        return LOOKUPS

    def deconstruct(self) -> Any:
        return self.name, "django_snowflake.public.PublicIdField", [self.prefix], {}
