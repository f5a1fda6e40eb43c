"""A column whose value an instance has before it is saved."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import lookups
from django.db.models.query_utils import DeferredAttribute
from django.utils.functional import cached_property

from ..core.errors import InvalidId, SnowflakeError
from ..core.text import MAX_TEXT, as_integer, exact_id
from ..forms import GeneratedIdField, SnowflakeIdField, translated
from .fields import Get, IdField, Set
from .paths import column_names
from .saving import adopt


class LazyId:
    """Stands in for an ID, which is issued when it is first read.

    Django's checks instantiate the user model, and they must work without a database. Copies of
    an instance share the stand-in, and so the ID.
    """

    __slots__ = ("_issue", "_issued")

    def __init__(self, issue: Callable[[], int]) -> None:
        self._issue = issue
        self._issued: dict[int, int] = {}

    def __int__(self) -> int:
        return self._candidate(0)

    def _candidate(self, number: int) -> int:
        # If threads race here, setdefault() gives them all the first one's ID.
        return self._issued.get(number) or self._issued.setdefault(number, self._issue())

    def value_for(self, instance: models.Model) -> int | None:
        return int(self)

    def __deepcopy__(self, memo: object) -> LazyId:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return int, (int(self),)


class IdAttribute(DeferredAttribute):
    """Resolves a LazyId, and notes on the instance where its value came from."""

    field: EarlyIdField

    def __init__(self, field: EarlyIdField) -> None:
        super().__init__(field)
        self._name = field.attname
        self._issued_attribute = field.issued_attribute
        # Django assigns a default in the same way as any other value, so the field leaves it here
        # to be recognised. A thread that replaces it too soon costs only a query in full_clean().
        self.latest_default: object = self

    def __get__(self, instance: Any, cls: type[models.Model] | None = None) -> Any:
        try:
            value = instance.__dict__[self._name]
        except (KeyError, AttributeError):
            return super().__get__(instance, cls)
        if type(value) is int or value is None:
            return value
        if not isinstance(value, LazyId):
            # NumPy's integers would break Django's test for an empty value.
            return value if (number := as_integer(value)) is None else number
        if (value := value.value_for(instance)) is not None:
            instance.__dict__[self._name] = value
            self.field.record_issued(instance, value)
        return value

    def __set__(self, instance: models.Model, value: object) -> None:
        if value is self.latest_default:
            self.latest_default = self
            setattr(instance._state, self._issued_attribute, value)
        elif value is None and instance.__dict__.get(self._name) is not None:
            setattr(instance._state, f"cleared_{self._name}", True)
        instance.__dict__[self._name] = value

    def __delete__(self, instance: models.Model) -> None:
        if instance.__dict__.pop(self._name, self) is self:
            raise AttributeError(self._name)


class EarlyIdField(IdField[Set, Get]):
    """What SnowflakeField and TicketField have in common."""

    descriptor_class = IdAttribute
    public_path: str  # Where migrations import the class from.

    def __init__(self, *args: Any, issue: Callable[[], int] | None, **kwargs: Any) -> None:
        self.auto = self.early = issue is not None
        if issue is not None:
            if "default" in kwargs:
                raise TypeError(f"{type(self).__name__} issues its own values. Remove `default`.")
            # A real default is what makes save() one INSERT, and a duplicate an error.
            kwargs["default"] = issue
        super().__init__(*args, **self._usual_options() | kwargs)

    def contribute_to_class(
        self, cls: type[models.Model], name: str, private_only: bool = False
    ) -> None:
        adopt(cls)
        self.__dict__.pop("_get_default", None)  # This may be a copy of another model's field.
        super().contribute_to_class(cls, name, private_only=private_only)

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

    def _quick_default(self) -> Callable[[], int | LazyId]:
        """Return a function that gives an ID if that needs no waiting, or else a stand-in."""
        raise NotImplementedError

    @property
    def _historical(self) -> bool:
        return hasattr(self, "model") and self.model.__module__ == "__fake__"

    @cached_property
    def _get_default(self) -> Callable[[], object]:
        if not self.auto:
            inherited: Callable[[], object] = super()._get_default  # type: ignore[misc]
            return inherited
        if self._historical:  # So that get_db_prep_save() can tell when a migration is asking.
            return lambda: LazyId(self.default)
        quick = self._quick_default()
        attribute = vars(self.model).get(self.attname) if hasattr(self, "model") else None
        if not isinstance(attribute, IdAttribute):  # Another package may have wrapped it.
            return quick

        def default() -> object:
            attribute.latest_default = value = quick()
            return value

        return default

    def get_pk_value_on_save(self, instance: models.Model) -> object:
        if not self.auto:
            return super().get_pk_value_on_save(instance)
        # After `pk = None` or delete(), save() would try an UPDATE with the new ID first.
        instance._state.adding = True
        value = self.get_default()
        return value.value_for(instance) if isinstance(value, LazyId) else value

    def pre_save(self, model_instance: models.Model, add: bool) -> object:
        value = getattr(model_instance, self.attname)
        if value is None and self.auto and not add:
            state = model_instance._state
            was_loaded = not state.adding and not vars(state).get("stored_keys")
            if was_loaded and not hasattr(state, f"cleared_{self.attname}"):
                return models.F(self.attname)  # FillIds may have filled it since it was loaded.
        return value

    def to_python(self, value: object) -> int | None:
        if value is None or type(value) is int:
            return value
        try:
            if isinstance(value, str) and value.startswith("-"):  # A key from before adoption.
                return -exact_id(value[1:])
            return exact_id(value.strip() if isinstance(value, str) else value)
        except InvalidId as error:
            raise ValidationError(translated(error), code="invalid") from None

    def get_prep_value(self, value: Any) -> object:
        if type(value) is int or isinstance(value, float | bool):
            return value
        value = self.key_behind(value)
        if isinstance(value, str) and not re.fullmatch(r"\s*-?[0-9]+\s*", value):
            raise ValueError(f"Field {self.name!r} expected an ID but got {value[:MAX_TEXT]!r}.")
        number = super().get_prep_value(value)
        if hasattr(value, "as_integer_ratio") and number != value:  # A Decimal with a fraction.
            return float(value)
        return number

    def get_db_prep_save(self, value: object, connection: BaseDatabaseWrapper) -> object:
        if type(value) is int:
            return value
        if isinstance(value, LazyId) and self._historical:
            self._refuse_to_fill_rows(connection)
            return None
        return super().get_db_prep_save(value, connection)

    def _refuse_to_fill_rows(self, connection: BaseDatabaseWrapper) -> None:
        """Stop a migration that would put one and the same ID into every existing row."""
        table = self.model._meta.db_table
        if self.null or not (columns := column_names(connection, table)):
            return
        quote = connection.ops.quote_name
        with connection.cursor() as cursor:
            unfilled = f"{quote(str(self.column))} IS NULL" if self.column in columns else "1 = 1"
            cursor.execute(f"SELECT 1 FROM {quote(table)} WHERE {unfilled} LIMIT 1")
            if cursor.fetchone():
                raise SnowflakeError(
                    f"{table} has rows without a value for {self.name}, and this migration "
                    "would give them all the same one. Add the field with null=True, fill it "
                    "with django_snowflake.operations.FillIds, and only then make it required."
                )

    def formfield(self, *args: Any, **kwargs: Any) -> forms.Field | None:
        if self.auto:
            kwargs = {"initial": None, "show_hidden_initial": False} | kwargs
        if issubclass(kwargs.get("form_class") or SnowflakeIdField, SnowflakeIdField):
            kwargs.setdefault("form_class", GeneratedIdField if self.auto else SnowflakeIdField)
        return models.Field.formfield(self, *args, **kwargs)

    def save_form_data(self, instance: models.Model, data: object) -> None:
        if data is not None or not self.auto:  # Left blank, the instance keeps the ID it has.
            super().save_form_data(instance, data)


# These replace IntegerField's two lookups, which would round a float to an integer first.
EarlyIdField.register_lookup(lookups.GreaterThanOrEqual)
EarlyIdField.register_lookup(lookups.LessThan)
