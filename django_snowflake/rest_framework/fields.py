from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

from django.db.models import Model
from rest_framework import serializers

from .. import conf
from ..core.errors import InvalidId
from ..core.layout import decode_for_display
from ..core.text import exact_id, pasted_id
from ..fields import snowflake_field
from ..messages import translated
from ..orm.paths import id_field, id_field_at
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


def _public_for(field: Any) -> PublicField | None:
    """The public ID that stands for the model field behind a serializer's field."""
    if isinstance(field.parent, serializers.ManyRelatedField | serializers.ListField):
        field = field.parent
    if not hasattr(model := getattr(getattr(field.parent, "Meta", None), "model", None), "_meta"):
        return None
    path = "__".join(field.source_attrs)
    return public_at(model, path) or public_at(model, path.removesuffix("_set"))


@described(ID_SCHEMA)
class SnowflakeIdField(serializers.Field):  # type: ignore[type-arg]
    """Writes an ID as a string. Reads a string of digits or an integer.

    For a key that has a public ID, it writes and reads only that.
    """

    @cached_property
    def _public(self) -> PublicField | None:
        if isinstance(self.parent, SnowflakeRelatedField):
            return self.parent._public
        return _public_for(self)

    def to_internal_value(self, data: object) -> int:
        return parse(data, self._public)

    def to_representation(self, value: Any) -> str:
        return public.encode(value) if (public := self._public) else str(value)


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
        return public_at(model, "pk") if model else _public_for(self)

    def fail(self, key: str, **kwargs: Any) -> NoReturn:
        if self._public and "pk_value" in kwargs:  # DRF would print the key that it decoded.
            kwargs["pk_value"] = self._public.encode(kwargs["pk_value"])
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
