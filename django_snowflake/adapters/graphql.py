"""Giving a SnowflakeField the GraphQL type ID. As an integer it would be refused or rounded."""

from typing import Any

from ..fields import SnowflakeField
from ..orm.fields import AnyField


def add_graphene_types(converter: Any) -> None:
    def as_id(field: AnyField, registry: object = None) -> object:
        return converter.ID(description=str(field.help_text) or None, required=not field.null)

    converter.convert_django_field.register(SnowflakeField, as_id)


def add_strawberry_types(types: Any) -> None:
    types.field_type_map.setdefault(SnowflakeField, types.strawberry.ID)
