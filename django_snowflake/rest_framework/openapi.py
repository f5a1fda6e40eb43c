"""The schema class for drf-spectacular."""

from typing import Any

from drf_spectacular.openapi import AutoSchema

from ..orm.base import AnyField
from ..orm.paths import id_field
from ..orm.public import PublicField, public_at
from .schema import id_schema

__all__ = ["SnowflakeAutoSchema"]


class SnowflakeAutoSchema(AutoSchema):
    """Describes IDs as strings in path parameters and filters, where no serializer says so."""

    def _map_model_field(self, model_field: AnyField, direction: object) -> object:
        if id_field(model_field) or isinstance(model_field, PublicField):
            return id_schema(public_at(getattr(model_field, "model", None), model_field.name))
        return super()._map_model_field(model_field, direction)

    def _map_serializer_field(self, field: object, *args: Any, **kwargs: Any) -> object:
        schema = super()._map_serializer_field(field, *args, **kwargs)
        if schema and getattr(field, "_goes_by_rows", False):  # The ID may be of any kind.
            return {key: value for key, value in schema.items() if key != "pattern"}
        public = getattr(field, "_public", None)
        return schema | id_schema(public) if schema and isinstance(public, PublicField) else schema
