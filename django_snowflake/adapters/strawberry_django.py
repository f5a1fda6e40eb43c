"""strawberry-django would send a snowflake as an Int, which has 32 bits, or not know its field."""

import strawberry
from django.apps import apps
from django.db import models
from strawberry_django.fields import types

from ..fields import SnowflakeAutoField, SnowflakeField
from ..orm.base import IdField
from ..orm.public import PublicField


def install_types() -> None:
    """Older releases look a field up by its exact class, so each class in use gets an entry."""
    used = {type(field) for model in apps.get_models() for field in model._meta.fields}
    for kind in used | {SnowflakeAutoField, SnowflakeField}:
        if issubclass(kind, SnowflakeAutoField):
            for table in (types.field_type_map, types.relay_field_type_map):
                table.setdefault(kind, table[models.BigAutoField])
        elif issubclass(kind, SnowflakeField):
            types.field_type_map.setdefault(kind, strawberry.ID)
        elif issubclass(kind, IdField | PublicField):
            types.field_type_map.setdefault(kind, int if issubclass(kind, IdField) else str)
