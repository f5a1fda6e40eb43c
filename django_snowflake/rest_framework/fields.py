from collections.abc import Callable
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, NoReturn

from django.db.models import ForeignObjectRel, ManyToManyField, Model
from rest_framework import serializers
from rest_framework.relations import PKOnlyObject

from .. import conf
from ..core.errors import InvalidId
from ..core.layout import decode_for_display
from ..core.text import exact_id, pasted_id
from ..fields import snowflake_field
from ..forms import translated
from ..orm.paths import field_at, id_field, id_field_at, key_chain
from ..orm.public import PublicField, public_at
from ..orm.timestamps import as_stored
from .schema import ID_SCHEMA, described


def parse(data: object, public: PublicField | None = None, *, pasted: bool = False) -> int:
    read: Callable[[object], int] = public.decode if public else exact_id
    if pasted:
        read = public.decode_pasted if public else pasted_id
    try:
        return read(data.strip() if isinstance(data, str) else data)
    except InvalidId as error:
        raise serializers.ValidationError(translated(error), code="invalid") from None


def _source_of(field: Any) -> tuple[Any, str]:
    """The model of a field's serializer, if it has one, and the path that the field reads."""
    if isinstance(field.parent, serializers.ManyRelatedField | serializers.ListField):
        field = field.parent
    if not hasattr(model := getattr(getattr(field.parent, "Meta", None), "model", None), "_meta"):
        return None, ""
    return model, query_path(model, *field.source_attrs)


@lru_cache(maxsize=1024)  # A serializer makes its fields again for each request.
def query_path(model: Any, *attrs: str) -> str:
    """Attributes as a query would name them, such as "story_set" and "all" as "story"."""
    names: list[str] = []
    for attr in attrs:
        if attr == "all" and names and not field_at(model, attr):
            continue
        relations = model._meta.related_objects if hasattr(model, "_meta") else ()
        names.append(next((r.name for r in relations if r.get_accessor_name() == attr), attr))
        model = getattr(field_at(model, names[-1]), "related_model", None)
    return "__".join(names)


def _gives_keys(model: Any, path: str) -> bool:
    field = field_at(model, path)
    return bool(id_field(field)) or isinstance(field, ManyToManyField | ForeignObjectRel)


@lru_cache
def _found_on(model: type[Model], *attrs: str) -> tuple[bool, PublicField | None]:
    """Whether the attributes name a model field that gives keys, and the public ID for those."""
    path = query_path(model, *attrs)
    return _gives_keys(model, path), public_at(model, path)


def key_of_row(row: dict[str, Any], model: type[Model]) -> Any:
    """The primary key in a row from values(), under any of its names, or None."""
    names = (name for key in key_chain(model) for name in (key.name, key.attname))
    return next((row[name] for name in ("pk", *names) if name in row), None)


@described(ID_SCHEMA)
class SnowflakeIdField(serializers.Field):  # type: ignore[type-arg]
    """Writes an ID as a string. Reads a string of digits or an integer.

    For a key that has a public ID, it writes and reads only that.
    """

    @cached_property
    def _public(self) -> PublicField | None:
        if isinstance(self.parent, SnowflakeRelatedField):
            return self.parent._public
        return public_at(*_source_of(self))

    @cached_property
    def _encoder(self) -> PublicField | None:
        """None also where the source is the public ID itself, whose value is text already."""
        return None if isinstance(field_at(*_source_of(self)), PublicField) else self._public

    def to_internal_value(self, data: object) -> int | str:
        if isinstance(self.parent, SnowflakeRelatedField):
            return parse(data, self.parent._public_for_input())
        key = parse(data, public := self._public)
        return public.encode(key) if public and not self._encoder else key

    def to_representation(self, value: Any) -> str:
        return public.encode(value) if (public := self._encoder) else str(value)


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
        return public_at(model, "pk") if model else public_at(*_source_of(self))

    @cached_property
    def _goes_by_rows(self) -> bool:
        """Whether only the rows can tell their model, as with a property or get_queryset()."""
        known = hasattr(self.queryset, "model") or _gives_keys(*_source_of(self))
        return not known and isinstance(self.pk_field, SnowflakeIdField)

    def _public_for_input(self) -> PublicField | None:
        # Output never calls get_queryset(), which may need a request that is not there.
        if self._goes_by_rows:
            return public_at(getattr(self.get_queryset(), "model", None), "pk")
        return self._public

    def get_attribute(self, instance: Any) -> Any:
        if not self._goes_by_rows:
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
        if self._goes_by_rows:
            if isinstance(value, Model):
                value = _Key(value.pk, _found_on(value.__class__, "pk")[1])
            if isinstance(value, _Key) and value.public:
                return value.public.encode(value.pk)
        return super().to_representation(value)

    def fail(self, key: str, **kwargs: Any) -> NoReturn:
        if "pk_value" in kwargs and (public := self._public_for_input()):
            kwargs["pk_value"] = public.encode(kwargs["pk_value"])  # DRF would print the key.
        super().fail(key, **kwargs)


@described(ID_SCHEMA)
class IdSlugRelatedField(serializers.SlugRelatedField):  # type: ignore[type-arg]
    """A relation whose to_field is a secondary ID column."""

    def to_internal_value(self, data: object) -> object:
        return super().to_internal_value(str(parse(data)))

    def to_representation(self, obj: object) -> str:
        return str(super().to_representation(obj))


@described({"type": "array", "items": {}})
class CompositeKeyField(serializers.ReadOnlyField):
    """A composite primary key as a list, in which the IDs are strings."""

    def __init__(self, model: type[Model]) -> None:
        super().__init__()
        self._parts = [(id_field(f), public_at(model, f.name)) for f in model._meta.pk_fields]

    def to_representation(self, value: tuple[Any, ...]) -> list[object]:
        return [
            public.encode(part) if public else str(part) if is_id else part
            for part, (is_id, public) in zip(value, self._parts, strict=True)
        ]
