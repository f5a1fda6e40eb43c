"""A BIGINT column that is exact, and whose value an instance has before it is saved."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from django.core.exceptions import ValidationError
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import lookups
from django.db.models.query_utils import DeferredAttribute
from django.utils.functional import cached_property

from ..core.errors import InvalidId, SnowflakeError
from ..core.text import MAX_ID, MAX_TEXT, exact_id
from ..forms import GeneratedIdField, SnowflakeIdField
from ..messages import translated

if TYPE_CHECKING:
    from django.db.models import BigIntegerField
    from django.db.models.expressions import Combinable
    from typing_extensions import TypeVar

    # django-stubs fills these in for each field, so that one with null=True reads as optional.
    Set = TypeVar("Set", contravariant=True, default=int | str | Combinable | None)
    Get = TypeVar("Get", covariant=True, default=int)
else:
    Set = Get = None

    class BigIntegerField(models.BigIntegerField):
        def __class_getitem__(cls, types: object) -> type:
            return cls


FORMAT = 1  # Of a field in a migration. Only a later one is written out, as format_version.


class Pending:
    """Stands in for an ID until it is first read.

    Django's checks instantiate the user model, and they must work without a database. Copies of
    an instance share the stand-in, and so the ID.
    """

    __slots__ = ("_draw", "_drawn")

    def __init__(self, draw: Callable[[], int]) -> None:
        self._draw = draw
        self._drawn: dict[int, int] = {}

    def __int__(self) -> int:
        # Of threads that race here, setdefault() gives all the first one's ID.
        return self._drawn[0] if self._drawn else self._drawn.setdefault(0, self._draw())

    def value_for(self, instance: models.Model) -> int | None:
        return int(self)

    def __deepcopy__(self, memo: object) -> Pending:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class IdAttribute(DeferredAttribute):
    def __init__(self, field: IdField) -> None:
        super().__init__(field)
        self._name = field.attname

    def __get__(self, instance: Any, cls: Any = None) -> Any:
        try:
            value = instance.__dict__[self._name]
        except (KeyError, AttributeError):
            return super().__get__(instance, cls)
        if type(value) is not int and isinstance(value, Pending):
            value = value.value_for(instance)
            if value is not None:
                instance.__dict__[self._name] = value
        return value

    def __set__(self, instance: Any, value: Any) -> None:
        instance.__dict__[self._name] = value

    def __delete__(self, instance: Any) -> None:
        if instance.__dict__.pop(self._name, self) is self:
            raise AttributeError(self._name)


class IdField(BigIntegerField[Set, Get]):
    """What SnowflakeField and TicketField have in common."""

    descriptor_class = IdAttribute
    public_path: str  # Where migrations import the class from.

    def __init__(self, *args: Any, issue: Callable[[], int] | None, **kwargs: Any) -> None:
        if (written := kwargs.pop("format_version", FORMAT)) != FORMAT:
            raise SnowflakeError(
                f"This {type(self).__name__} has format {written}, and this release knows format "
                f"{FORMAT}. Upgrade django-snowflake-id."
            )
        self.auto = issue is not None
        if issue is not None:
            if "default" in kwargs:
                raise TypeError(f"{type(self).__name__} issues its own values. Remove `default`.")
            # A real default is what makes save() one INSERT, and a duplicate an error.
            kwargs["default"] = issue
        super().__init__(*args, **self._usual_options() | kwargs)

    def _usual_options(self) -> dict[str, Any]:
        return {"primary_key": True, "editable": not self.auto, "blank": self.auto}

    def deconstruct(self) -> Any:
        name, path, args, kwargs = super().deconstruct()
        # Django leaves out an option that has its own default, which is not always ours.
        for option, usual in self._usual_options().items():
            kwargs[option] = getattr(self, option)
            if kwargs[option] == usual and option != "primary_key":
                del kwargs[option]
        if self.auto:
            del kwargs["default"]
        return name, vars(type(self)).get("public_path", path), args, kwargs

    def _quick_default(self) -> Callable[[], int | Pending]:
        """A function that gives an ID if that starts nothing, and otherwise a stand-in."""
        raise NotImplementedError

    @property
    def _historical(self) -> bool:
        return hasattr(self, "model") and self.model.__module__ == "__fake__"

    @cached_property
    def _get_default(self) -> Callable[[], Any]:
        if not self.auto:
            inherited: Callable[[], Any] = super()._get_default  # type: ignore[misc]
            return inherited
        if self._historical:  # So that get_db_prep_save() can tell when a migration is asking.
            return lambda: Pending(self.default)
        return self._quick_default()

    def get_pk_value_on_save(self, instance: models.Model) -> Any:
        if not self.auto:
            return super().get_pk_value_on_save(instance)
        # After `pk = None` or delete(), save() would try an UPDATE with the new ID first.
        instance._state.adding = True
        value = self.get_default()
        return value.value_for(instance) if isinstance(value, Pending) else value

    def to_python(self, value: Any) -> Any:
        if value is None or type(value) is int:
            return value
        try:
            if isinstance(value, str) and value.startswith("-"):  # A key from before adoption.
                return -exact_id(value[1:])
            return exact_id(value.strip() if isinstance(value, str) else value)
        except InvalidId as error:
            raise ValidationError(translated(error), code="invalid") from None

    def get_prep_value(self, value: Any) -> Any:
        if type(value) is int or isinstance(value, float | bool):
            return value
        if isinstance(value, str) and not re.fullmatch(r"\s*-?[0-9]+\s*", value):
            raise ValueError(f"Field {self.name!r} expected an ID but got {value[:MAX_TEXT]!r}.")
        number = super().get_prep_value(value)
        if hasattr(value, "as_integer_ratio") and number != value:  # A Decimal with a fraction.
            return float(value)
        return number

    def get_db_prep_value(
        self, value: Any, connection: BaseDatabaseWrapper, prepared: bool = False
    ) -> Any:
        if not prepared:
            value = self.get_prep_value(value)
        if isinstance(value, float | bool):
            return None  # It may be a neighbour's ID, rounded. NULL matches nothing.
        if connection.vendor == "sqlite" and type(value) is int and not ~MAX_ID <= value <= MAX_ID:
            # The driver refuses such an int. SQLite, unlike others, compares a float exactly.
            return 1e19 if value > 0 else -1e19
        return super().get_db_prep_value(value, connection, prepared=True)

    def get_db_prep_save(self, value: Any, connection: BaseDatabaseWrapper) -> Any:
        if type(value) is int or value is None or hasattr(value, "as_sql"):
            return value
        if isinstance(value, Pending) and self._historical:
            return self._value_for_existing_rows(connection)
        number = self.get_prep_value(value)
        return number if type(number) is int else exact_id(number)  # Which raises.

    def _value_for_existing_rows(self, connection: BaseDatabaseWrapper) -> None:
        """A migration wants one value to put in every row, and an ID is no such thing."""
        table, introspection = self.model._meta.db_table, connection.introspection
        if self.null or table not in introspection.table_names():
            return
        quote = connection.ops.quote_name
        with connection.cursor() as cursor:
            columns = [info.name for info in introspection.get_table_description(cursor, table)]
            unfilled = f"{quote(str(self.column))} IS NULL" if self.column in columns else "1 = 1"
            cursor.execute(f"SELECT 1 FROM {quote(table)} WHERE {unfilled} LIMIT 1")
            if cursor.fetchone():
                raise SnowflakeError(
                    f"{table} has rows without a value for {self.name}, and this migration "
                    "would give them all the same one. Add the field with null=True, fill it "
                    "with django_snowflake.operations.FillIds, and only then make it required."
                )

    def formfield(self, *args: Any, **kwargs: Any) -> Any:
        if self.auto:
            kwargs = {"initial": None, "show_hidden_initial": False} | kwargs
        if issubclass(kwargs.get("form_class") or SnowflakeIdField, SnowflakeIdField):
            kwargs.setdefault("form_class", GeneratedIdField if self.auto else SnowflakeIdField)
        return models.Field.formfield(self, *args, **kwargs)

    def save_form_data(self, instance: models.Model, data: Any) -> None:
        if data is not None or not self.auto:  # Left blank, the instance keeps the ID it has.
            super().save_form_data(instance, data)


# In place of IntegerField's two, which would round a float to an integer first.
IdField.register_lookup(lookups.GreaterThanOrEqual)
IdField.register_lookup(lookups.LessThan)
