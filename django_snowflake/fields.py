"""The model fields."""

from collections.abc import Callable
from functools import cache
from inspect import unwrap
from typing import Any

from django.apps import apps
from django.core import checks
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.query_utils import class_or_instance_method
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _

from . import conf
from .core.layout import DecodedId, Layout, as_layout, bits_of, decode_for_display
from .core.text import MAX_SAFE_INTEGER
from .orm.early import EarlyIdField, LazyId
from .orm.fields import Get, IdField, Set
from .orm.lookups import CreatedAt, Shard, WorkerId
from .orm.paths import ModelOrInstance, id_field
from .orm.saving import adopt
from .runtime import next_id, next_id_or, next_ids

__all__ = ["SnowflakeAutoField", "SnowflakeField"]

_id_or_stand_in = next_id_or(lambda: LazyId(next_id))


class TimeOrderedField(IdField[Set, Get]):
    """What both kinds of snowflake key have in common: the time inside their values."""

    description = _("Snowflake ID")

    @property
    def layout(self) -> Layout:
        return conf.get().layout

    def issue(self, count: int) -> list[int]:
        return [next_id()] if count == 1 else next_ids(count)

    def contribute_to_class(
        self, cls: type[models.Model], name: str, private_only: bool = False
    ) -> None:
        adopt(cls)
        super().contribute_to_class(cls, name, private_only=private_only)
        if self.primary_key and not cls._meta.abstract and not hasattr(cls, "decoded_id"):
            cls.add_to_class("decoded_id", property(self._decoded_id))

    def _decoded_id(self, instance: models.Model) -> DecodedId | None:
        """Return the parts of the key, or None if there is no key yet or a counter gave it."""
        return decode_for_display(self.layout, getattr(instance, self.attname))

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        messages = super().check(**kwargs)
        if apps.is_installed("django_snowflake"):
            return messages
        fields = (field for model in apps.get_models() for field in model._meta.local_fields)
        first: object = next((f for f in fields if type(f) is type(self)), self)
        error = checks.Error(
            f"{type(self).__qualname__} needs the app django_snowflake, which keeps IDs exact in "
            "DRF and checks that the project's columns can hold them.",
            hint='Add "django_snowflake" to INSTALLED_APPS.',
            id="django_snowflake.E003",
        )
        return [*messages, error] if self is first else messages  # Once is enough.


TimeOrderedField.register_lookup(CreatedAt)
TimeOrderedField.register_lookup(Shard)
TimeOrderedField.register_lookup(WorkerId)


class SnowflakeField(TimeOrderedField[Set, Get], EarlyIdField[Set, Get]):
    """A 64-bit, time-ordered ID. It is the primary key unless told otherwise.

    With auto=False it only stores IDs that something else issued, in the given `layout`.
    """

    public_path = "django_snowflake.fields.SnowflakeField"
    non_db_attrs = (*IdField.non_db_attrs, "auto", "layout")

    def __init__(
        self, *args: Any, auto: bool = True, layout: Layout | str | None = None, **kwargs: Any
    ) -> None:
        if auto and layout is not None:
            raise TypeError(
                'New IDs always have the layout of SNOWFLAKE["LAYOUT"]. To store IDs of another '
                "layout, add auto=False."
            )
        self._given_layout = layout
        self._own_layout = None if layout is None else as_layout(layout)
        super().__init__(*args, issue=next_id if auto else None, **kwargs)

    @property
    def layout(self) -> Layout:
        return self._own_layout or conf.get().layout

    def _quick_default(self) -> Callable[[], int | LazyId]:
        return _id_or_stand_in

    def deconstruct(self) -> Any:
        name, path, args, kwargs = super().deconstruct()
        if not self.auto:
            kwargs["auto"] = False
        if self._given_layout is not None:
            kwargs["layout"] = self._given_layout
        return name, path, args, kwargs


class _PassesForBigAutoField(type):
    """Lets other packages find the field in their tables, which have Django's classes as keys."""

    def __eq__(cls, other: object) -> bool:
        return cls is other or (other is models.BigAutoField and cls.__module__ == __name__)

    def __hash__(cls) -> int:
        return type.__hash__(models.BigAutoField if cls.__module__ == __name__ else cls)


class SnowflakeAutoField(
    TimeOrderedField[Set, Get], models.BigAutoField, metaclass=_PassesForBigAutoField
):
    """A BigAutoField whose values are snowflakes, issued as each row is inserted."""

    # Django caches the lookups by class, and its cache would mix ours up with BigAutoField's.
    _lookups: Any = cache(unwrap(models.Field.get_class_lookups))
    get_class_lookups: Any = classmethod(_lookups)
    get_lookups: Any = class_or_instance_method(_lookups, models.Field.get_instance_lookups)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"primary_key": True} | kwargs)

    def contribute_to_class(  # type: ignore[override]
        self, cls: type[models.Model], name: str, private_only: bool = False
    ) -> None:
        options, kept = cls._meta, conf.read()[0].keep_counting
        counter = kept.get(options.label_lower, kept.get(options.app_label))
        # No migration ever widens the key of a many-to-many table or of django_migrations, and
        # nothing refers to one, so they go on counting.
        always_counts = options.auto_created or options.db_table == "django_migrations"
        if always_counts or (counter and self.auto_created):
            self.__class__ = getattr(models, counter or "BigAutoField")
            self.contribute_to_class(cls, name, private_only=private_only)
        else:
            super().contribute_to_class(cls, name, private_only=private_only)

    @property
    def largest_batch(self) -> int | None:
        """Limit a small layout's batches, so that ticks pass while each is inserted."""
        bits = bits_of(self.layout)
        return max(1000, bits.capacity * 200 // bits.tick_ms) if bits.is_small else None

    def deconstruct(self) -> Any:
        name, path, args, kwargs = super().deconstruct()
        if type(self) is SnowflakeAutoField and not self.has_db_default():
            path = "django.db.models.BigAutoField"  # The same column, so there is no migration.
        return name, path, args, kwargs

    def get_internal_type(self) -> str:
        # A column cannot have both a counter and a default.
        return "BigIntegerField" if self.has_db_default() else "BigAutoField"

    @cached_property
    def _get_default(self) -> Callable[[], object]:
        inherited: Callable[[], object] = super()._get_default  # type: ignore[misc]
        return (lambda: None) if self.has_db_default() else inherited

    def get_prep_value(self, value: object) -> object:
        if isinstance(value, float) and MAX_SAFE_INTEGER < abs(value) < 2**64:
            return value
        return super().get_prep_value(self.key_behind(value))

    def get_db_prep_save(self, value: object, connection: BaseDatabaseWrapper) -> object:
        if type(value) is int and value:
            return value
        # MySQL would take a key of 0 as a request for the counter's next value.
        return connection.ops.validate_autopk_value(super().get_db_prep_save(value, connection))  # type: ignore[arg-type]

    def to_python(self, value: object) -> object:
        number = super().to_python(value)
        # A form or a fixture must not turn a rounded ID into an exact-looking one.
        return value if isinstance(value, float) and abs(number) > MAX_SAFE_INTEGER else number


SnowflakeAutoField.__name__ = "BigAutoField"  # Some tables have the names of classes as keys.


def snowflake_field(field: object) -> TimeOrderedField | None:
    """Return the snowflake field whose values `field` holds, if it holds any."""
    source = id_field(field)
    return source if isinstance(source, TimeOrderedField) else None


def snowflake_key(model: ModelOrInstance) -> TimeOrderedField | None:
    """Return the field that issues a model's primary key. It may belong to a parent."""
    return snowflake_field(model._meta.pk)
