"""The base classes of the ID fields."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from django.db import models, router
from django.db.backends.base.base import BaseDatabaseWrapper

from ..core.errors import InvalidId
from ..core.text import MAX_ID, exact_id

if TYPE_CHECKING:
    from django.db.models import BigIntegerField
    from django.db.models.expressions import Combinable
    from typing_extensions import TypeVar

    # django-stubs fills these in for each field, so that one with null=True reads as optional.
    Set = TypeVar("Set", contravariant=True, default=int | str | Combinable | None)
    Get = TypeVar("Get", covariant=True, default=int)
    AnyField = models.Field[Any, Any]
else:
    Set = Get = None
    AnyField = models.Field

    class BigIntegerField(models.BigIntegerField):
        def __class_getitem__(cls, types: object) -> type:
            return cls


Sql = tuple[str, Any]  # A fragment and its parameters, in a list or a tuple.


class IdField(BigIntegerField[Set, Get]):
    """A BIGINT column of IDs, which never matches or stores one that has been rounded.

    get_prep_value() marks a value as possibly rounded by leaving it a float.
    """

    auto = True  # Whether the field issues its own values.
    early = False  # Whether an instance has its value before it is saved.
    sharded = False  # Whether a value names the database that holds its row.

    @property
    def largest_batch(self) -> int | None:
        """Return how many rows bulk_create() should insert at a time, if it matters."""
        return None

    def issue(self, count: int) -> list[int]:
        raise NotImplementedError

    def issue_for(self, instance: models.Model) -> int:
        return self.issue(1)[0]

    def databases(self, model: type[models.Model]) -> list[str]:
        """Return the databases that hold the rows of a model with this key."""
        return [router.db_for_write(model)]

    def check_values(self, instance: models.Model, values: Mapping[str, object]) -> None:
        """Raise ShardMismatch if a row that has this key cannot be saved with these values."""

    def set_attributes_from_name(self, name: str) -> None:
        super().set_attributes_from_name(name)
        self.issued_attribute = f"issued_{self.attname}"

    def record_issued(self, instance: models.Model, value: int) -> None:
        setattr(instance._state, self.issued_attribute, value)

    def is_newly_issued(self, instance: models.Model) -> bool:
        """Return True if an unsaved instance's ID was issued for it, so that no row has it."""
        if not instance._state.adding or (value := getattr(instance, self.attname)) is None:
            return False
        return bool(value == getattr(instance._state, self.issued_attribute, None))

    def key_behind(self, value: Any) -> Any:
        """Decode the model's public ID, for code that filters by key with a form's choice."""
        if isinstance(value, str) and "_" in value and self.primary_key:
            for public in getattr(self.model._meta, "public_id_fields", ()):
                with suppress(InvalidId):
                    return public.decode(value)
        return value

    def get_db_prep_value(
        self, value: object, connection: BaseDatabaseWrapper, prepared: bool = False
    ) -> object:
        if not prepared:
            value = self.get_prep_value(value)
        if isinstance(value, float | bool):
            return None  # It may be a neighbour's ID, rounded. NULL matches nothing.
        if type(value) is int and not ~MAX_ID <= value <= MAX_ID:
            if connection.vendor == "sqlite":
                # The driver refuses such an int. SQLite, unlike others, compares a float exactly.
                return 1e19 if value > 0 else -1e19
            return value  # Django would have psycopg send it in 8 bytes, where it does not fit.
        return super().get_db_prep_value(value, connection, prepared)

    def get_db_prep_save(self, value: object, connection: BaseDatabaseWrapper) -> object:
        if type(value) is int or value is None or hasattr(value, "as_sql"):
            return value
        number = self.get_prep_value(value)
        return number if type(number) is int else exact_id(number)  # exact_id() raises.
