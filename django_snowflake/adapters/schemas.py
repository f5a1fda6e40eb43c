"""Giving IDs their type in the schemas of other libraries, which would make them integers."""

from functools import cache
from typing import Any

from ..core.imports import when_imported
from ..fields import SnowflakeField
from ..orm.fields import AnyField, IdField
from ..orm.paths import is_generic_id


@cache
def install() -> None:
    when_imported("drf_yasg.inspectors.field", add_yasg_types)
    when_imported("graphene_django.converter", add_graphene_types)
    when_imported("strawberry_django.fields.types", add_strawberry_types)


def add_graphene_types(converter: Any) -> None:
    def as_id(field: AnyField, registry: object = None) -> object:
        return converter.ID(description=str(field.help_text) or None, required=not field.null)

    converter.convert_django_field.register(SnowflakeField, as_id)


def add_strawberry_types(types: Any) -> None:
    types.field_type_map.setdefault(SnowflakeField, types.strawberry.ID)
    resolve = types.resolve_model_field_type

    def resolve_generic_ids_too(field: Any, *args: object, **kwargs: object) -> object:
        if is_generic_id(field.model, field.name):  # Its own class would make it a 32-bit Int.
            field = SnowflakeField(auto=False, primary_key=False, null=field.null)
        return resolve(field, *args, **kwargs)

    types.resolve_model_field_type = resolve_generic_ids_too


def add_yasg_types(inspectors: Any) -> None:
    """Describe an ID in a path as a string, if it is one in the body."""
    from ..rest_framework.fields import NumericIdField  # Only drf-yasg is sure to have DRF.
    from ..rest_framework.sources import sends_strings

    inspectors.basic_type_info.insert(0, (NumericIdField, ("integer", "int64")))
    if sends_strings(None):
        inspectors.basic_type_info.insert(0, (IdField, ("string", None)))
