"""Having drf-spectacular describe IDs as they are sent."""

from collections.abc import Callable
from functools import cache
from typing import Any

from django.db import models
from drf_spectacular.openapi import AutoSchema
from rest_framework import serializers

from ..core.text import MAX_SAFE_INTEGER
from ..middleware import has_json_middleware
from ..orm.columns import id_column
from ..orm.paths import field_at
from ..patches import replacing
from .fields import id_schema
from .relations import string_schema
from .sources import can_be_rounded, parent_of, sends_strings, source_of

__all__ = ["SnowflakeAutoSchema"]

Original = Callable[..., Any]

_LARGE_INTEGER = {"type": "string", "pattern": "^-?[0-9]{16,}$"}


@cache
def install() -> None:
    AutoSchema._map_model_field = replacing(AutoSchema._map_model_field, map_model_field)
    AutoSchema._map_serializer_field = replacing(
        AutoSchema._map_serializer_field, map_serializer_field
    )


def map_model_field(
    original: Original, schema: Any, model_field: Any, *args: Any, **kwargs: Any
) -> object:
    """Describe a path parameter or a filter, for which there is no serializer."""
    column = id_column(getattr(model_field, "model", None), str(getattr(model_field, "name", "")))
    is_string = column and (isinstance(schema, SnowflakeAutoSchema) or sends_strings(column))
    if column and is_string and column.gives in ("key", "text", "row"):
        return id_schema(column)
    return original(schema, model_field, *args, **kwargs)


def map_serializer_field(
    original: Original, schema: Any, field: Any, *args: Any, **kwargs: Any
) -> object:
    described = original(schema, field, *args, **kwargs)
    if described and (as_string := string_schema(field)):
        dropped = ("format", "minimum", "maximum", "pattern")
        rest = {key: value for key, value in described.items() if key not in dropped}
        is_nullable = isinstance(described.get("type"), list)  # As OpenAPI 3.1 writes it.
        return rest | as_string | ({"type": ["string", "null"]} if is_nullable else {})
    is_in_serializer = isinstance(parent_of(field), serializers.Serializer)
    if is_in_serializer and _may_be_large(*source_of(field)) and has_json_middleware():
        return _allowing_strings(described)
    return described


def _may_be_large(model: Any, path: str) -> bool:
    """Return False for a field that is known to hold no integer that the middleware would quote."""
    if column := id_column(model, path):
        return can_be_rounded(column)
    field = field_at(model, path)
    is_big = isinstance(field, models.BigIntegerField) and not isinstance(field, models.AutoField)
    return field is None or is_big


def _allowing_strings(described: Any) -> Any:
    """Say of each integer that has no known limit that it is a string if it is large."""
    if isinstance(described, list):
        return [_allowing_strings(each) for each in described]
    if not isinstance(described, dict):
        return described
    kinds = described.get("type")
    if kinds != "integer" and not (isinstance(kinds, list) and "integer" in kinds):
        return {key: _allowing_strings(value) for key, value in described.items()}
    is_small = described.get("maximum", MAX_SAFE_INTEGER + 1) <= MAX_SAFE_INTEGER
    if is_small or "enum" in described or described.get("format") == "int32":
        return described
    rest = {key: value for key, value in described.items() if key not in ("type", "format")}
    return rest | {"oneOf": [{"type": kinds}, _LARGE_INTEGER.copy()]}


class SnowflakeAutoSchema(AutoSchema):
    """Describes the IDs in paths and filters as strings, whatever the layout and the settings."""

    def __init__(self) -> None:
        super().__init__()
        install()
