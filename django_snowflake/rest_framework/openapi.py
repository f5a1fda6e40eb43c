"""The schema class for drf-spectacular."""

from typing import Any

from drf_spectacular.openapi import AutoSchema

from ..orm.paths import id_field
from .schema import ID_SCHEMA

__all__ = ["SnowflakeAutoSchema"]


class SnowflakeAutoSchema(AutoSchema):
    """Describes IDs as strings in path parameters and filters, where no serializer says so."""

    def _map_model_field(self, model_field: Any, direction: Any) -> Any:
        if id_field(model_field):
            return dict(ID_SCHEMA)
        return super()._map_model_field(model_field, direction)
