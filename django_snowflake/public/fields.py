"""PublicIdField, and what it changes in its model."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from django.core.exceptions import FieldError, ValidationError
from django.db import models
from django.db.models.expressions import Case, Col, Func
from django.dispatch import receiver
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _

from ..core.errors import InvalidId
from ..core.text import exact_id
from ..orm.fields import IdField
from ..orm.paths import is_model, key_chain
from ..patches import extend_model
from .codec import Codec
from .notation import PublicField, public_at
from .queries import LOOKUPS, PublicCol, type_for

if TYPE_CHECKING:
    _CharField = models.CharField[Any, Any]
else:
    _CharField = models.CharField


class PublicIdField(PublicField, _CharField):
    """The primary key, encrypted, after a prefix that names the model. It has no column.

    _meta.get_field() finds it by its name, so queries and the admin can use it. But it is in none
    of the model's lists of fields, since code that loops over those expects columns.
    """

    description = _("public ID")

    def __init__(self, prefix: str, *, verbose_name: Any = description) -> None:
        self.prefix, self._codec = prefix, Codec(prefix)
        super().__init__(
            verbose_name, editable=False, blank=True, unique=True, serialize=False, default=None
        )

    def encode(self, key: int) -> str:
        """Return the public ID for a primary key."""
        if type(key) is not int or not -(2**63) <= key < 2**63:
            key = exact_id(key)
        return self._codec.encode(key)

    def decode(self, text: object) -> int:
        """Return the primary key inside a public ID, or raise InvalidId."""
        return self._codec.decode(text)

    def contribute_to_class(
        self, cls: type[models.Model], name: str, private_only: bool = False
    ) -> None:
        self.set_attributes_from_name(name)
        self.model = cls
        for cached in ("in_queries", "cached_col"):  # This may be a copy of a parent's field.
            self.__dict__.pop(cached, None)
        setattr(cls, name, self)

    def _of_key(self, key: Any) -> str | None:
        """Encode a key. Return None while there is none, or the database has yet to give it."""
        return None if key is None or hasattr(key, "resolve_expression") else self.encode(key)

    def __get__(self, instance: Any, owner: Any) -> Any:
        if instance is None:
            return self
        key = instance.pk
        return self.encode(key) if type(key) is int else self._of_key(key)

    def __set__(self, instance: Any, value: object) -> None:
        # Code that copies values onto a row may set it to the one that it has already.
        if value and self.encode(self.decode(value)) != self.__get__(instance, None):
            raise AttributeError(
                f"{self.name} is made from the primary key, and cannot be set. To make a row with "
                f"a given public ID, pass it to {self.model.__name__}() or to create()."
            )

    def get_attname_column(self) -> Any:
        return self.name, None

    @cached_property
    def in_queries(self) -> Any:
        return type_for(self.prefix)(self, self.model._meta.pk)

    def get_col(self, alias: str, output_field: object = None) -> Col:
        return PublicCol(alias, self.in_queries)

    @cached_property
    def cached_col(self) -> Col:
        return self.get_col(self.model._meta.db_table)

    def from_db_value(self, value: int | None, expression: Any, connection: object) -> str | None:
        """Encode the result of an expression that has this field as its output_field."""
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


@receiver(models.signals.class_prepared)
def attach_public_ids(sender: type[models.Model], **kwargs: object) -> None:
    """Give a model its own copy of each public ID that it declares or inherits."""
    attributes = {name: v for base in reversed(sender.__mro__) for name, v in vars(base).items()}
    fields = {name: copy(v) for name, v in attributes.items() if issubclass(type(v), PublicIdField)}
    if not fields:
        return
    for name, field in fields.items():
        field.contribute_to_class(sender, name)
        extend_model(sender, models.Model.__init__, partial(initialize, field))
    get_field = sender._meta.get_field
    vars(sender._meta).update(
        public_id_fields=list(fields.values()),
        get_field=lambda field_name: fields.get(field_name) or get_field(field_name),
    )


Original = Callable[..., object]


def has_public_key(row: models.Model) -> PublicField | None:
    return public_at(row, "pk")


def describe(original: Original, row: models.Model) -> str:
    public: Any = has_public_key(row)
    return f"{type(row).__name__} object ({public._of_key(row.pk)})"


def leads_to_public(link: Any) -> PublicField | None:
    model = link.related_model
    return public_at(model, link.target_field.name) if is_model(model) else None


def validate(original: Original, link: Any, value: object, *args: object, **kwargs: object) -> None:
    try:
        original(link, value, *args, **kwargs)
    except ValidationError as error:
        params, public = getattr(error, "params", None) or {}, leads_to_public(link)
        if public and isinstance(value, int):
            with suppress(InvalidId):  # A number that is too large is no row's key.
                params |= dict.fromkeys(params.keys() & {"pk", "value"}, public.encode(value))
        raise


def initialize(
    public: PublicField, original: Original, row: models.Model, /, *args: object, **kwargs: Any
) -> object:
    """Give a new instance the primary key that is inside the public ID it was asked to have."""
    text = kwargs.pop(public.name, None)
    if not text:
        return original(row, *args, **kwargs)
    key, chain = public.decode(text), key_chain(row)
    names = {"pk", *(field.name for field in chain), *(field.attname for field in chain)}
    kwargs = {name: v for name, v in kwargs.items() if not (name in names and v is None)}
    if args or names & kwargs.keys():
        original(row, *args, **kwargs)
        given = (getattr(row, field.attname) for field in chain)
        if chain[-1].to_python(next((v for v in given if v is not None), None)) != key:
            raise ValueError(
                f"This {type(row).__name__} was given a primary key and a {public.name} that "
                "belongs to another. Give only one of the two."
            )
        return None
    original(row, **kwargs, **{chain[-1].attname: key})
    if isinstance(chain[-1], IdField):
        # Then save() inserts. If the values were copied from a stored row, it cannot overwrite it.
        chain[-1].record_issued(row, key)
    return None
