from datetime import datetime
from typing import Any

from django.db.models import Model
from rest_framework import serializers

from .. import conf
from ..core.errors import InvalidId
from ..core.layout import decode_for_display
from ..core.text import exact_id
from ..fields import snowflake_field
from ..messages import translated
from ..orm.paths import id_field_at
from ..orm.timestamps import as_stored
from .schema import ID_SCHEMA, described


def parse(data: object) -> int:
    try:
        return exact_id(data.strip() if isinstance(data, str) else data)
    except InvalidId as error:
        raise serializers.ValidationError(translated(error), code="invalid") from None


@described(ID_SCHEMA)
class SnowflakeIdField(serializers.Field):  # type: ignore[type-arg]
    """Writes an ID as a string. Reads a string of digits or an integer."""

    def to_internal_value(self, data: object) -> int:
        return parse(data)

    def to_representation(self, value: object) -> str:
        return str(value)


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


@described(ID_SCHEMA)
class IdSlugRelatedField(serializers.SlugRelatedField):  # type: ignore[type-arg]
    """A relation whose to_field is a secondary ID column."""

    def to_internal_value(self, data: object) -> object:
        return super().to_internal_value(str(parse(data)))

    def to_representation(self, obj: object) -> str:
        return str(super().to_representation(obj))


@described({"type": "array", "items": {}})
class CompositeKeyField(serializers.ReadOnlyField):
    """A composite primary key as a list, in which the parts at `id_positions` are strings."""

    def __init__(self, id_positions: list[int]) -> None:
        super().__init__()
        self._id_positions = id_positions

    def to_representation(self, value: tuple[object, ...]) -> list[object]:
        return [str(part) if n in self._id_positions else part for n, part in enumerate(value)]
