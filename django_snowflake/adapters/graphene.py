"""graphene-django would send a snowflake as a BigInt, which is a JSON number."""

from ..fields import TimeOrderedField
from ..orm.base import AnyField
from ..orm.public import PublicField


def install_types() -> None:
    from graphene import ID
    from graphene_django.converter import convert_django_field

    def as_id(field: AnyField, registry: object = None) -> object:
        return ID(description=str(field.help_text) or None, required=not field.null)

    for kind in (TimeOrderedField, PublicField):
        convert_django_field.register(kind, as_id)
