"""Having drf-yasg describe IDs as they are sent, in a body and in a path."""

from drf_yasg.inspectors.field import basic_type_info

from ..orm.fields import IdField
from ..rest_framework.fields import NumericIdField
from ..rest_framework.sources import sends_strings


def install() -> None:
    basic_type_info.insert(0, (NumericIdField, ("integer", "int64")))
    if sends_strings(None):
        basic_type_info.insert(0, (IdField, ("string", None)))
