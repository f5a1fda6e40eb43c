"""Having drf-spectacular describe IDs as they are sent."""

from collections.abc import Callable
from typing import Any

from drf_spectacular.openapi import AutoSchema
from rest_framework import serializers

from .. import patches
from ..core.text import MAX_SAFE_INTEGER
from ..orm.paths import id_field
from ..public.paths import PublicField, public_at
from .fields import SnowflakeIdField, id_schema
from .output import keeps_numbers
from .sources import sends_any_strings, sends_strings

__all__ = ["SnowflakeAutoSchema"]

Original = Callable[..., Any]

_LARGE_INTEGER = {"type": "string", "pattern": "^-?[0-9]{16,}$"}


def map_model_field(
    original: Original, schema: Any, model_field: Any, *args: Any, **kwargs: Any
) -> object:
    """Describe a path parameter or a filter, for which there is no serializer."""
    column = id_field(model_field)
    if column or isinstance(model_field, PublicField):
        public = public_at(getattr(model_field, "model", None), model_field.name)
        if public or getattr(schema, "_describes_string_ids", False) or sends_strings(column):
            return id_schema(public)
    return original(schema, model_field, *args, **kwargs)


def map_serializer_field(
    original: Original, schema: Any, field: Any, *args: Any, **kwargs: Any
) -> object:
    described = original(schema, field, *args, **kwargs)
    if not described:
        return described
    if getattr(field, "_model_is_unknown", False):  # The ID may be of any kind.
        return {key: value for key, value in described.items() if key != "pattern"}
    public = getattr(field, "_public", None)
    has_string_key = type(getattr(field, "pk_field", None)) is SnowflakeIdField
    if has_string_key or isinstance(public, PublicField):
        rest = {k: v for k, v in described.items() if k not in ("format", "minimum", "maximum")}
        is_nullable = isinstance(described.get("type"), list)  # As OpenAPI 3.1 writes it.
        return rest | id_schema(public) | ({"type": ["string", "null"]} if is_nullable else {})
    is_in_serializer = isinstance(getattr(field, "parent", None), serializers.Serializer)
    if is_in_serializer and sends_any_strings() and not keeps_numbers(field):
        return _allowing_strings(described)
    return described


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

    _describes_string_ids = True

    def __init__(self) -> None:
        super().__init__()
        patches.install("an ID field, with drf-spectacular")
