"""Django REST framework support: IDs go out as strings, since JavaScript rounds them as numbers."""

from .fields import SnowflakeCreatedAtField, SnowflakeIdField
from .pagination import SnowflakeCursorPagination, SnowflakeRangeFilter
from .relations import SnowflakeRelatedField
from .serializers import (
    SnowflakeHyperlinkedModelSerializer,
    SnowflakeMetadata,
    SnowflakeModelSerializer,
    SnowflakeSerializerMixin,
)

__all__ = [
    "SnowflakeCreatedAtField",
    "SnowflakeCursorPagination",
    "SnowflakeHyperlinkedModelSerializer",
    "SnowflakeIdField",
    "SnowflakeMetadata",
    "SnowflakeModelSerializer",
    "SnowflakeRangeFilter",
    "SnowflakeRelatedField",
    "SnowflakeSerializerMixin",
]
