"""Serializer fields for IDs."""

from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar, cast

from django.db.models import Model, QuerySet
from django.utils.translation import gettext as _
from rest_framework import serializers

from .. import conf
from ..core.errors import InvalidId
from ..core.layout import decode_for_display
from ..fields import snowflake_field
from ..forms import may_be_rounded, translated
from ..orm.columns import DIGITS, IdColumn, id_column
from ..orm.datetimes import as_stored
from ..orm.paths import field_at, id_field, key_chain
from .sources import can_be_rounded, sends_strings, source_of

T = TypeVar("T")


def id_schema(column: IdColumn | None) -> dict[str, str]:
    return {"type": "string", "pattern": f"^{(column.notation if column else DIGITS).pattern}$"}


def described(schema: dict[str, Any]) -> Callable[[T], T]:
    try:
        from drf_spectacular.utils import extend_schema_field
    except ImportError:
        return lambda target: target
    return cast("Callable[[T], T]", extend_schema_field(schema))


def parse(data: object, column: IdColumn | None, *, pasted: bool = False) -> int:
    notation = column.notation if column else DIGITS
    read = notation.decode_pasted if pasted else notation.decode
    try:
        return read(data.strip() if isinstance(data, str) else data)
    except InvalidId as error:
        raise serializers.ValidationError(translated(error), code="invalid") from None


def _refuse_if_rounded(number: int, column: IdColumn, using: str | None) -> None:
    """Look at all rows, since the one that was meant may be outside a field's queryset."""
    for field in column.keys:
        key = id_field(field.model._meta.pk) or field
        aliases = [using] if using and not key.sharded else key.databases(field.model)
        querysets: Any = (QuerySet(field.model, using=alias) for alias in aliases)
        if may_be_rounded(number, querysets, field.name):
            message = _(
                "JavaScript rounds the ID of another row to this number. Send the ID as a string."
            )
            raise serializers.ValidationError(message, code="invalid")


def key_of_row(row: dict[str, Any], model: type[Model]) -> Any:
    """Return the primary key in a row from values(), under any of its names, or None."""
    names = (name for key in key_chain(model) for name in (key.name, key.attname))
    return next((row[name] for name in ("pk", *names) if name in row), None)


@described(id_schema(None))
class SnowflakeIdField(serializers.Field[Any, Any, Any, Any]):
    """Writes an ID as a string. Reads a string of digits or an integer.

    For a key that has a public ID, it writes and reads only that.
    """

    _using: str | None = None  # The database of the relation whose keys it reads.

    @cached_property
    def _column(self) -> IdColumn | None:
        return id_column(*source_of(self))

    def to_internal_value(self, data: object) -> int | str:
        key = parse(data, column := self._column)
        if column and not isinstance(data, str):
            _refuse_if_rounded(key, column, self._using)
        return column.as_given(key) if column else key

    def to_representation(self, value: Any) -> Any:
        return self._column.write(value) if self._column else str(value)


class OwnPublicIdField(SnowflakeIdField):
    """A row's own public ID. A row from values() may have that, or only the key."""

    def get_attribute(self, instance: Any) -> Any:
        name = self.source_attrs[0]
        if isinstance(instance, Model):
            return getattr(instance, name)
        column = self._column if isinstance(instance, dict) and name not in instance else None
        if column and (key := key_of_row(instance, column.field.model)) is not None:
            return column.as_given(key)
        return super().get_attribute(instance)


class RowOrKeyField(SnowflakeIdField):
    def to_representation(self, value: Any) -> Any:
        return super().to_representation(value) if isinstance(value, int) else value


@described({"type": "integer", "format": "int64"})
class NumericIdField(SnowflakeIdField):
    def to_representation(self, value: Any) -> int:
        return int(value)


def id_class(field: object, column: IdColumn) -> type[SnowflakeIdField] | None:
    """Choose the class for a field of DRF's own, or None if that is exact as it is."""
    if sends_strings(column, field):
        return SnowflakeIdField
    return NumericIdField if can_be_rounded(column) else None


class SnowflakeCreatedAtField(serializers.DateTimeField):
    """The time inside the primary key, or inside the ID that `source` names. Read-only."""

    def __init__(self, **kwargs: Any) -> None:
        kwargs = {"source": "pk", "allow_null": True, **kwargs, "read_only": True}
        super().__init__(**kwargs)

    def get_attribute(self, instance: object) -> datetime | None:
        value = super().get_attribute(instance)
        model = type(instance) if isinstance(instance, Model) else None
        field = snowflake_field(field_at(model, "__".join(self.source_attrs)))
        layout = field.layout if field else conf.get().layout
        decoded = decode_for_display(layout, value)
        return as_stored(decoded.created_at) if decoded else None


@described({"type": "array", "items": {}})
class CompositeKeyField(serializers.ReadOnlyField):
    """A composite primary key as a list, in which the IDs are strings."""

    @cached_property
    def _columns(self) -> list[IdColumn | None]:
        return part_columns(field_at(*source_of(self)))

    def to_representation(self, value: tuple[Any, ...]) -> list[object]:
        parts = zip(value, self._columns, strict=True)
        return [column.write(part) if column else part for part, column in parts]


def part_columns(composite_key: Any) -> list[IdColumn | None]:
    return [id_column(part.model, part.attname) for part in composite_key.fields]
