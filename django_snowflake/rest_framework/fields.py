"""Serializer fields for IDs and for relations to them."""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, NoReturn, TypeVar

from django.db.models import Model, QuerySet
from django.utils.translation import gettext as _
from rest_framework import serializers
from rest_framework.relations import PKOnlyObject

from .. import conf
from ..core.errors import InvalidId
from ..core.layout import decode_for_display
from ..core.text import ID_PATTERN, exact_id, pasted_id
from ..fields import snowflake_field
from ..forms import may_be_rounded, translated
from ..orm.datetimes import as_stored
from ..orm.fields import IdField
from ..orm.paths import field_at, id_field, id_field_at, key_chain
from ..public.codec import PUBLIC_BODY_PATTERN
from ..public.paths import PublicField, public_at
from .sources import id_columns, query_path, source_of

T = TypeVar("T")

ID_SCHEMA = {"type": "string", "pattern": f"^{ID_PATTERN}$"}


def id_schema(public: PublicField | None) -> dict[str, str]:
    return ID_SCHEMA | ({"pattern": f"^{public.prefix}{PUBLIC_BODY_PATTERN}$"} if public else {})


def described(schema: dict[str, Any]) -> Callable[[T], T]:
    try:
        from drf_spectacular.utils import extend_schema_field
    except ImportError:
        return lambda target: target
    decorator: Any = extend_schema_field(schema)
    return decorator  # type: ignore[no-any-return]


def parse(data: object, public: PublicField | None = None, *, pasted: bool = False) -> int:
    read: Callable[[object], int] = public.decode if public else exact_id
    if pasted:
        read = public.decode_pasted if public else pasted_id
    try:
        return read(data.strip() if isinstance(data, str) else data)
    except InvalidId as error:
        raise serializers.ValidationError(translated(error), code="invalid") from None


def _refuse_if_rounded(number: int, columns: Iterable[IdField], using: str | None) -> None:
    """Look at all rows, since the one that was meant may be outside a field's queryset."""
    for column in columns:
        key = id_field(column.model._meta.pk) or column
        aliases = [using] if using and not key.sharded else key.databases(column.model)
        querysets: Any = (QuerySet(column.model, using=alias) for alias in aliases)
        if may_be_rounded(number, querysets, column.name):
            message = _(
                "JavaScript rounds the ID of another row to this number. Send the ID as a string."
            )
            raise serializers.ValidationError(message, code="invalid")


@lru_cache
def _found_on(model: type[Model], *attrs: str) -> tuple[bool, PublicField | None]:
    """Return whether the attributes name a field that gives keys, and their public ID."""
    path = query_path(model, *attrs)
    return bool(id_columns(model, path)), public_at(model, path)


def key_of_row(row: dict[str, Any], model: type[Model]) -> Any:
    """Return the primary key in a row from values(), under any of its names, or None."""
    names = (name for key in key_chain(model) for name in (key.name, key.attname))
    return next((row[name] for name in ("pk", *names) if name in row), None)


@described(ID_SCHEMA)
class SnowflakeIdField(serializers.Field):  # type: ignore[type-arg]
    """Writes an ID as a string. Reads a string of digits or an integer.

    For a key that has a public ID, it writes and reads only that.
    """

    @cached_property
    def _public(self) -> PublicField | None:
        if isinstance(self.parent, SnowflakeRelatedField | IdSlugRelatedField):
            return self.parent._public
        return public_at(*source_of(self))

    @cached_property
    def _encoder(self) -> PublicField | None:
        """Return the public ID to encode with, unless the source is text already."""
        return None if isinstance(field_at(*source_of(self)), PublicField) else self._public

    def to_internal_value(self, data: object) -> int | str:
        model, path, using = *source_of(self), None
        if isinstance(self.parent, SnowflakeRelatedField | IdSlugRelatedField):
            rows = self.parent.get_queryset()
            model, using = getattr(rows, "model", None), getattr(rows, "_db", None)
            path = getattr(self.parent, "slug_field", "pk")
        public = public_at(model, path)
        key = parse(data, public)
        if not isinstance(data, str):
            _refuse_if_rounded(key, id_columns(model, path), using)
        return public.encode(key) if public and public is field_at(model, path) else key

    def to_representation(self, value: Any) -> str:
        return self._encoder.encode(value) if self._encoder else str(value)


class OwnPublicIdField(SnowflakeIdField):
    """A row's own public ID. A row from values() may have that, or only the key."""

    def get_attribute(self, instance: Any) -> Any:
        name = self.source_attrs[0]
        if isinstance(instance, Model):
            return getattr(instance, name)
        public = self._public if isinstance(instance, dict) and name not in instance else None
        if public and (key := key_of_row(instance, public.model)) is not None:
            return public.encode(key)
        return super().get_attribute(instance)


@described({"type": "integer", "format": "int64"})
class NumericIdField(SnowflakeIdField):
    def to_representation(self, value: int) -> int:  # type: ignore[override]
        return int(value)


class SnowflakeCreatedAtField(serializers.DateTimeField):
    """The time inside the primary key, or inside the ID that `source` names. Read-only."""

    def __init__(self, **kwargs: Any) -> None:
        kwargs = {"source": "pk", "allow_null": True, **kwargs, "read_only": True}
        super().__init__(**kwargs)

    def get_attribute(self, instance: object) -> datetime | None:
        value = super().get_attribute(instance)
        model = type(instance) if isinstance(instance, Model) else None
        field = snowflake_field(id_field_at(model, "__".join(self.source_attrs)))
        layout = field.layout if field else conf.get().layout
        decoded = decode_for_display(layout, value)
        return as_stored(decoded.created_at) if decoded else None


class _Key(PKOnlyObject):
    def __init__(self, pk: object, public: PublicField | None) -> None:
        self.pk, self.public = pk, public


class SnowflakeRelatedField(serializers.PrimaryKeyRelatedField):  # type: ignore[type-arg]
    """A relation to a model with a snowflake key."""

    def __init__(self, **kwargs: Any) -> None:
        kwargs.setdefault("pk_field", SnowflakeIdField())
        super().__init__(**kwargs)
        if isinstance(self.pk_field, SnowflakeIdField):
            self.pk_field.parent = self  # type: ignore[assignment]

    @cached_property
    def _public(self) -> PublicField | None:
        model = getattr(self.queryset, "model", None)
        return public_at(model, "pk") if model else public_at(*source_of(self))

    @cached_property
    def _model_is_unknown(self) -> bool:
        """Return True if only the rows can tell their model, as with get_queryset()."""
        known = hasattr(self.queryset, "model") or id_columns(*source_of(self))
        return not known and isinstance(self.pk_field, SnowflakeIdField)

    def _public_for_input(self) -> PublicField | None:
        # Output never calls get_queryset(), which may need a request that is not there.
        if self._model_is_unknown:
            return public_at(getattr(self.get_queryset(), "model", None), "pk")
        return self._public

    def get_attribute(self, instance: Any) -> Any:
        if not self._model_is_unknown:
            return super().get_attribute(instance)
        if isinstance(instance, Model):
            gives_keys, public = _found_on(type(instance), *self.source_attrs)
            if gives_keys:  # The related row need not be fetched.
                value = super().get_attribute(instance)
                return _Key(value.pk, public) if isinstance(value, PKOnlyObject) else value
        # DRF would keep only the key of the row, and lose its model.
        row = serializers.Field.get_attribute(self, instance)
        return row if hasattr(row, "pk") else PKOnlyObject(row)

    def to_representation(self, value: Any) -> Any:
        if self._model_is_unknown:
            if isinstance(value, Model):
                value = _Key(value.pk, _found_on(value.__class__, "pk")[1])
            if isinstance(value, _Key) and value.public:
                return value.public.encode(value.pk)
        return super().to_representation(value)

    def fail(self, key: str, **kwargs: Any) -> NoReturn:
        if "pk_value" in kwargs and (public := self._public_for_input()):
            kwargs["pk_value"] = public.encode(kwargs["pk_value"])  # DRF would print the key.
        super().fail(key, **kwargs)


class IdSlugRelatedField(serializers.SlugRelatedField):  # type: ignore[type-arg]
    """A relation that names its row by an ID column, as a foreign key with to_field does."""

    related_model: Any
    pk_field: SnowflakeIdField

    @cached_property
    def _public(self) -> PublicField | None:
        return public_at(self.related_model, str(self.slug_field))

    def to_internal_value(self, data: object) -> object:
        return super().to_internal_value(str(self.pk_field.to_internal_value(data)))

    def to_representation(self, obj: object) -> str:
        return self.pk_field.to_representation(super().to_representation(obj))

    def fail(self, key: str, **kwargs: Any) -> NoReturn:
        if "value" in kwargs and self._public:
            kwargs["value"] = self._public.encode(kwargs["value"])  # DRF would print the key.
        super().fail(key, **kwargs)


@described({"type": "array", "items": {}})
class CompositeKeyField(serializers.ReadOnlyField):
    """A composite primary key as a list, in which the IDs are strings."""

    @cached_property
    def _parts(self) -> list[tuple[object, PublicField | None]]:
        parts = field_at(*source_of(self)).fields
        return [(id_field(part), public_at(part.model, part.name)) for part in parts]

    def to_representation(self, value: tuple[Any, ...]) -> list[object]:
        return [
            public.encode(part) if public else str(part) if is_id else part
            for part, (is_id, public) in zip(value, self._parts, strict=True)
        ]
