"""graphene-django would give a snowflake an integer's type."""

from graphene import ID
from graphene_django.converter import convert_django_field

from ..fields import SnowflakeField
from ..orm.fields import AnyField


def install() -> None:
    convert_django_field.register(SnowflakeField, _as_id)


def _as_id(field: AnyField, registry: object = None) -> object:
    return ID(description=str(field.help_text) or None, required=not field.null)
