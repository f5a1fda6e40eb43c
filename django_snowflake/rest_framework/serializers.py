from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from django.db.models import Model
from rest_framework import serializers
from rest_framework.settings import api_settings
from rest_framework.utils.model_meta import FieldInfo

from ..core.errors import ShardMismatch
from ..orm.generic import is_generic_id
from ..orm.paths import field_at, id_field, id_field_at
from ..orm.public import PublicField, public_at, public_field
from .fields import (
    CompositeKeyField,
    IdSlugRelatedField,
    NumericIdField,
    OwnPublicIdField,
    SnowflakeIdField,
    SnowflakeRelatedField,
)

if TYPE_CHECKING:
    _Base = serializers.ModelSerializer[Any]
else:
    _Base = object

Built = tuple[Any, dict[str, Any]]


def with_string_ids(built: Built, name: str, model: type[Model]) -> Built:
    """Amend the field that ModelSerializer.build_field() chose, if it carries an ID."""
    field_class, kwargs = built
    if name == "pk" and len(parts := model._meta.pk_fields) > 1:
        if any(map(id_field, parts)):
            return CompositeKeyField, {"model": model}
    elif issubclass(field_class, serializers.ModelSerializer):
        if not issubclass(field_class, SnowflakeSerializerMixin):
            field_class = type(field_class.__name__, (SnowflakeSerializerMixin, field_class), {})
    elif issubclass(field_class, serializers.PrimaryKeyRelatedField):
        if key := id_field((related := _related_model(model, name))._meta.pk):
            if key.sharded:  # A list of choices would have to read every shard.
                kwargs = {"style": {"base_template": "input.html"}} | kwargs
            if field_class is serializers.PrimaryKeyRelatedField:
                return SnowflakeRelatedField, kwargs
            if public_at(related, "pk") and not issubclass(field_class, SnowflakeRelatedField):
                field_class = type(field_class.__name__, (SnowflakeRelatedField, field_class), {})
            return field_class, {"pk_field": SnowflakeIdField()} | kwargs
    elif issubclass(field_class, serializers.HyperlinkedRelatedField):
        # A link that is named after no relation, as "url" is, leads to the row itself.
        if public := public_field(_related_model(model, name) or model):
            return field_class, {"lookup_field": public.name} | kwargs
    elif field_class is serializers.SlugRelatedField:
        if id_field(field_at(model, name)):
            return IdSlugRelatedField, kwargs
    elif field_class is serializers.ReadOnlyField:
        if isinstance(field_at(model, name), PublicField):
            return OwnPublicIdField, {"read_only": True}
        if id_field_at(model, name):  # Such as author_id.
            return SnowflakeIdField, {"read_only": True, "allow_null": field_at(model, name).null}
    elif issubclass(field_class, serializers.IntegerField) and (
        id_field_at(model, name) or is_generic_id(model, name)
    ):
        field = field_at(model, name)
        numeric = ("min_value", "max_value", "coerce_to_string")
        kwargs = {key: value for key, value in kwargs.items() if key not in numeric}
        if not kwargs.get("read_only"):  # DRF had turned some validators into those options.
            checks = kwargs.get("validators", [])
            kwargs["validators"] = checks + [v for v in field.validators if v not in checks]
        return SnowflakeIdField, kwargs
    return field_class, kwargs


def _related_model(model: type[Model], name: str) -> Any:
    for relation in model._meta.related_objects:
        if relation.get_accessor_name() == name:
            return relation.related_model
    return getattr(field_at(model, name), "related_model", None)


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
    def build_field(
        self, field_name: str, info: FieldInfo, model_class: type[Model], nested_depth: int
    ) -> Built:
        built = super().build_field(field_name, info, model_class, nested_depth)
        return with_string_ids(built, field_name, model_class)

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
            model_field = field_at(self.Meta.model, source)
            if type(field) is SnowflakeIdField and model_field and model_field.primary_key:
                if not public_at(self.Meta.model, source):
                    both[name] = NumericIdField(**field._kwargs)  # type: ignore[attr-defined]
                both[f"{name}_str"] = SnowflakeIdField(source=source, read_only=True)
        return both


class SnowflakeModelSerializer(SnowflakeSerializerMixin, serializers.ModelSerializer):  # type: ignore[type-arg]
    pass


class SnowflakeHyperlinkedModelSerializer(
    SnowflakeSerializerMixin,
    serializers.HyperlinkedModelSerializer,  # type: ignore[type-arg]
):
    pass


def may_carry_ids(serializer: Any) -> bool:
    meta = getattr(serializer, "Meta", None)
    return bool(getattr(meta, "depth", 0)) or _touches_ids(getattr(meta, "model", None))


@lru_cache(maxsize=1024)
def _touches_ids(model: Any) -> bool:
    fields = model._meta.get_fields() if hasattr(model, "_meta") else ()
    keys = (field.related_model._meta.pk for field in fields if field.related_model)
    return any(map(id_field, (*fields, *keys))) or any(is_generic_id(model, f.name) for f in fields)


def build_field(
    original: Callable[..., Built],
    serializer: object,
    field_name: str,
    info: FieldInfo,
    model_class: type[Model],
    *args: object,
    **kwargs: object,
) -> Built:
    """Give every ModelSerializer the mixin's fields, for SNOWFLAKE["DRF_STRING_IDS"]."""
    built = original(serializer, field_name, info, model_class, *args, **kwargs)
    return with_string_ids(built, field_name, model_class)
