from typing import Any

from rest_framework import serializers

from ..core.errors import InvalidId
from ..core.text import exact_id
from ..messages import translated


def parse(data: object) -> int:
    try:
        return exact_id(data.strip() if isinstance(data, str) else data)
    except InvalidId as error:
        raise serializers.ValidationError(translated(error), code="invalid") from None


class SnowflakeIdField(serializers.Field):  # type: ignore[type-arg]
    """Writes an ID as a string. Reads a string of digits or an integer."""

    def to_internal_value(self, data: Any) -> int:
        return parse(data)

    def to_representation(self, value: Any) -> str:
        return str(value)


class SnowflakeRelatedField(serializers.PrimaryKeyRelatedField):  # type: ignore[type-arg]
    """A relation to a model with a snowflake key."""

    def __init__(self, **kwargs: Any) -> None:
        kwargs.setdefault("pk_field", SnowflakeIdField())
        super().__init__(**kwargs)


class IdSlugRelatedField(serializers.SlugRelatedField):  # type: ignore[type-arg]
    """A relation whose to_field is a secondary ID column."""

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(str(parse(data)))

    def to_representation(self, obj: Any) -> str:
        return str(super().to_representation(obj))
