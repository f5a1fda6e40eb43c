from typing import TYPE_CHECKING, Any

from rest_framework import serializers

from ..orm.base import IdField
from ..orm.paths import field_at, id_field, id_field_at
from .fields import IdSlugRelatedField, SnowflakeIdField, SnowflakeRelatedField

if TYPE_CHECKING:
    _Base = serializers.ModelSerializer[Any]
else:
    _Base = object

Built = tuple[Any, dict[str, Any]]


def with_string_ids(built: Built, name: str, model: Any) -> Built:
    """Amend the field that ModelSerializer.build_field() chose, if it carries an ID."""
    field_class, kwargs = built
    if issubclass(field_class, serializers.ModelSerializer):
        if not issubclass(field_class, SnowflakeSerializerMixin):
            field_class = type(field_class.__name__, (SnowflakeSerializerMixin, field_class), {})
    elif issubclass(field_class, serializers.PrimaryKeyRelatedField):
        if id_field(_related_model(model, name)._meta.pk):
            if field_class is serializers.PrimaryKeyRelatedField:
                return SnowflakeRelatedField, kwargs
            return field_class, {"pk_field": SnowflakeIdField()} | kwargs
    elif field_class is serializers.SlugRelatedField:
        if id_field(field_at(model, name)):
            return IdSlugRelatedField, kwargs
    elif field_class is serializers.ReadOnlyField:
        if id_field_at(model, name):  # Such as author_id.
            return SnowflakeIdField, {"read_only": True, "allow_null": field_at(model, name).null}
    elif issubclass(field_class, serializers.IntegerField) and isinstance(
        field_at(model, name), IdField
    ):
        numeric = ("min_value", "max_value", "coerce_to_string")
        limits = [
            check
            for check in field_at(model, name)._validators
            if check not in kwargs.get("validators", ())
        ]
        kwargs = {key: value for key, value in kwargs.items() if key not in numeric}
        if limits:
            kwargs["validators"] = [*kwargs.get("validators", ()), *limits]
        return SnowflakeIdField, kwargs
    return field_class, kwargs


def _related_model(model: Any, name: str) -> Any:
    for relation in model._meta.related_objects:
        if relation.get_accessor_name() == name:
            return relation.related_model
    return field_at(model, name).related_model


class SnowflakeSerializerMixin(_Base):
    """Makes a ModelSerializer write every ID as a string, in relations too."""

    def build_field(self, field_name: str, info: Any, model_class: Any, nested_depth: int) -> Any:
        built = super().build_field(field_name, info, model_class, nested_depth)
        return with_string_ids(built, field_name, model_class)


class SnowflakeModelSerializer(SnowflakeSerializerMixin, serializers.ModelSerializer):  # type: ignore[type-arg]
    """A ModelSerializer that writes every ID as a string."""
