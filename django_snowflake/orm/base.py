"""What every kind of ID column has in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from django.db import models, router
from django.db.backends.base.base import BaseDatabaseWrapper

from ..core.errors import SnowflakeError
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

FORMAT = 1  # Of a field in a migration. Only a later one is written out, as format_version.


class IdField(BigIntegerField[Set, Get]):
    """A BIGINT column of IDs, which never matches or stores one that has been rounded.

    get_prep_value() marks a value as possibly rounded by leaving it a float.
    """

    auto = True  # Whether the field issues its own values.
    early = False  # Whether an instance has its value before it is saved.
    sharded = False  # Whether a value names the database that holds its row.

    def __init__(self, *args: Any, format_version: int = FORMAT, **kwargs: Any) -> None:
        if format_version != FORMAT:
            raise SnowflakeError(
                f"This {type(self).__name__} has format {format_version}, and this release knows "
                f"format {FORMAT}. Upgrade django-snowflake-id."
            )
        super().__init__(*args, **kwargs)

    @property
    def largest_batch(self) -> int | None:
        """How many rows bulk_create() should insert at a time, if the field has a preference."""
        return None

    def draw(self, count: int) -> list[int]:
        """New values for this field."""
        raise NotImplementedError

    def draw_for(self, instance: models.Model) -> int:
        return self.draw(1)[0]

    def databases(self, model: type[models.Model]) -> list[str]:
        """Where the rows are of a model that has this field as its key."""
        return [router.db_for_write(model)]

    def check_values(self, instance: models.Model, values: Mapping[str, object]) -> None:
        """Raise ShardMismatch if a row that has this key cannot be saved with these values."""

    def set_attributes_from_name(self, name: str) -> None:
        super().set_attributes_from_name(name)
        self.drawn_marker = f"drawn_{self.attname}"

    def mark_drawn(self, instance: models.Model, value: int) -> None:
        setattr(instance._state, self.drawn_marker, value)

    def is_drawn(self, instance: models.Model) -> bool:
        """Whether an unsaved instance's value was drawn for it, so that no row should have it."""
        if not instance._state.adding or (value := getattr(instance, self.attname)) is None:
            return False
        return bool(value == getattr(instance._state, self.drawn_marker, None))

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
