"""Django REST framework support: IDs go out as strings, since JavaScript rounds them as numbers."""

from .fields import SnowflakeIdField, SnowflakeRelatedField
from .serializers import SnowflakeModelSerializer, SnowflakeSerializerMixin

__all__ = [
    "SnowflakeIdField",
    "SnowflakeModelSerializer",
    "SnowflakeRelatedField",
    "SnowflakeSerializerMixin",
]
