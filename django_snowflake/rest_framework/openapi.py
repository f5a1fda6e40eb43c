"""The schema class for drf-spectacular."""

from drf_spectacular.openapi import AutoSchema

from ..orm.base import AnyField
from ..orm.paths import id_field
from .schema import ID_SCHEMA

__all__ = ["SnowflakeAutoSchema"]


class SnowflakeAutoSchema(AutoSchema):
    """Describes IDs as strings in path parameters and filters, where no serializer says so."""

    def _map_model_field(self, model_field: AnyField, direction: object) -> object:
        if id_field(model_field):
            return dict(ID_SCHEMA)
        return super()._map_model_field(model_field, direction)
