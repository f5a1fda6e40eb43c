"""strawberry-django would give a snowflake, and an object ID, the 32-bit type Int."""

from collections.abc import Callable
from functools import cache
from typing import Any

from strawberry import ID
from strawberry_django.fields import types

from ..fields import SnowflakeField
from ..orm.columns import id_column
from ..patches import replacing


@cache
def install() -> None:
    types.field_type_map.setdefault(SnowflakeField, ID)
    types.resolve_model_field_type = replacing(
        types.resolve_model_field_type, _resolve_as_snowflake, when=_is_object_id
    )


def _is_object_id(field: Any) -> bool:
    column = id_column(field.model, field.name)
    return bool(column and column.gives == "any key")


def _resolve_as_snowflake(
    original: Callable[..., object], field: Any, *args: object, **kwargs: object
) -> object:
    return original(SnowflakeField(auto=False, primary_key=False, null=field.null), *args, **kwargs)
