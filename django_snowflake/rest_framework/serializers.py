"""The serializer classes, and how their IDs are described in the answer to OPTIONS."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from django.db.models import Model
from rest_framework import serializers
from rest_framework.metadata import SimpleMetadata
from rest_framework.relations import ManyRelatedField
from rest_framework.settings import api_settings

from ..core.errors import ShardMismatch
from ..orm.columns import id_column
from ..orm.paths import id_field
from .binding import change_class
from .fields import NumericIdField, SnowflakeIdField
from .relations import IdSlugRelatedField, SnowflakeRelatedField, string_schema

if TYPE_CHECKING:
    _Base = serializers.ModelSerializer[Any]
else:
    _Base = object


@contextmanager
def _as_validation_error() -> Iterator[None]:
    try:
        yield
    except ShardMismatch as error:
        raise serializers.ValidationError(
            {api_settings.NON_FIELD_ERRORS_KEY: [str(error)]}
        ) from None


# The next three write every ID as a string, in relations too. They have no docstrings, because
# drf-spectacular would publish those as the description of a project's own serializers.
class SnowflakeSerializerMixin(_Base):
    _builds_string_ids = True

    def run_validation(self, *args: Any, **kwargs: Any) -> Any:
        values = super().run_validation(*args, **kwargs)
        with _as_validation_error():
            self._check_shards(values)
        return values

    def save(self, **kwargs: Any) -> Any:
        with _as_validation_error():
            if kwargs:  # A view may give the shard key only now.
                self._check_shards({**self.validated_data, **kwargs})
            return super().save(**kwargs)

    def _check_shards(self, values: object) -> None:
        model: type[Model] = self.Meta.model
        if (key := id_field(model._meta.pk)) and key.sharded and isinstance(values, dict):
            key.check_values(self.instance if isinstance(self.instance, Model) else model(), values)

    def get_fields(self) -> Any:
        fields = super().get_fields()
        if not getattr(self.Meta, "id_str", False):
            return fields
        both = {}
        for name, field in fields.items():
            both[name] = field
            source = field.source or name
            column = id_column(self.Meta.model, source)
            is_number = isinstance(
                field, serializers.IntegerField | serializers.ReadOnlyField | SnowflakeIdField
            )
            if is_number and column and column.gives == "key" and column.field.primary_key:
                if not column.is_public:
                    change_class(field, NumericIdField)
                both[f"{name}_str"] = SnowflakeIdField(source=source, read_only=True)
        return both


class SnowflakeModelSerializer(SnowflakeSerializerMixin, serializers.ModelSerializer[Any]):
    pass


class SnowflakeHyperlinkedModelSerializer(
    SnowflakeSerializerMixin, serializers.HyperlinkedModelSerializer[Any]
):
    pass


def install_labels() -> None:
    """Have DRF's own class give the right types. The pattern needs SnowflakeMetadata."""
    SimpleMetadata.label_lookup[NumericIdField] = "integer"
    for field_class in (SnowflakeIdField, SnowflakeRelatedField, IdSlugRelatedField):
        SimpleMetadata.label_lookup[field_class] = "string"


class SnowflakeMetadata(SimpleMetadata):
    """Adds the pattern of an ID, and describes a relation to many as a list of them."""

    def get_field_info(self, field: Any) -> dict[str, Any]:
        info = super().get_field_info(field)
        if isinstance(field, ManyRelatedField) and (child := string_schema(field.child_relation)):
            return info | {"type": "list", "child": child}
        return info | (string_schema(field) or {})
