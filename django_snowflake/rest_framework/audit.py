"""Reading a project's serializer classes, without running them, for IDs sent as numbers."""

from collections.abc import Iterator
from typing import Any

from django.db import models
from rest_framework import relations, serializers
from rest_framework.settings import api_settings
from rest_framework.utils import model_meta

from .. import conf
from ..fields import snowflake_field, snowflake_key
from ..orm.generic import is_generic_id
from ..orm.paths import field_at
from .serializers import SnowflakeSerializerMixin

SerializerClass = type[serializers.ModelSerializer[models.Model]]


def descendants(base: type) -> list[Any]:
    found: list[Any] = [base]
    for each in found:
        found += [subclass for subclass in each.__subclasses__() if subclass not in found]
    # A class that a function made may be long out of use, and waiting to be collected.
    return [each for each in found if "<locals>" not in each.__qualname__]


def path_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def model_serializers() -> Iterator[tuple[SerializerClass, list[str]]]:
    """Each that has a model, with the names of its fields."""
    for serializer in descendants(serializers.ModelSerializer):
        model = getattr(getattr(serializer, "Meta", None), "model", None)
        if isinstance(model, models.base.ModelBase):
            yield serializer, _field_names(serializer, serializer.Meta.model)


def writes_as_drf_does(field_class: Any) -> bool:
    """What a to_representation() of the project's own writes cannot be told."""
    return bool(field_class.to_representation.__module__.startswith("rest_framework."))


def numeric_ids() -> Iterator[tuple[SerializerClass, list[str]]]:
    """Each ModelSerializer that would send some, with the names of those fields."""
    for serializer, names in model_serializers():
        if numeric := [name for name in names if _is_numeric_id(serializer, name)]:
            yield serializer, numeric


def _field_names(serializer: SerializerClass, model: type[models.Model]) -> list[str]:
    names = getattr(serializer.Meta, "fields", None)
    if isinstance(names, list | tuple):
        return list(names)
    if model._meta.abstract:
        return []
    info = model_meta.get_field_info(model)
    hyperlinked = issubclass(serializer, serializers.HyperlinkedModelSerializer)
    key = [] if hyperlinked else [info.pk.name]
    every = [*key, *serializer._declared_fields, *info.fields, *info.forward_relations]
    excluded = getattr(serializer.Meta, "exclude", None) or ()
    return [name for name in dict.fromkeys(every) if name not in excluded]


def _is_numeric_id(serializer: SerializerClass, name: str) -> bool:
    declared = serializer._declared_fields.get(name)
    source = str(getattr(declared, "source", None) or name)
    field = field_at(serializer.Meta.model, source.replace(".", "__").removesuffix("_set"))
    related = getattr(field, "related_model", None)
    leads_to_snowflake = isinstance(related, type) and snowflake_key(related)
    if not (
        snowflake_field(field) or leads_to_snowflake or is_generic_id(serializer.Meta.model, source)
    ):
        return False
    is_relation = related is not None and not source.endswith(f"{field.name}_id")

    if declared is not None:
        inner = getattr(declared, "child_relation", declared)
        if not writes_as_drf_does(type(inner)):
            return False
        if isinstance(inner, relations.PrimaryKeyRelatedField):
            return inner.pk_field is None and not inner.write_only and not declared.write_only
        numeric = isinstance(inner, serializers.IntegerField | serializers.ReadOnlyField)
        as_text = getattr(inner, "coerce_to_string", False)
        return numeric and not (as_text or is_relation or inner.write_only)
    if issubclass(serializer, SnowflakeSerializerMixin) or conf.read()[0].drf_string_ids:
        return False
    if getattr(serializer.Meta, "extra_kwargs", {}).get(name, {}).get("write_only"):
        return False
    if is_relation:
        kind = serializer.serializer_related_field
        by_key = issubclass(kind, relations.PrimaryKeyRelatedField) and writes_as_drf_does(kind)
        return by_key or bool(getattr(serializer.Meta, "depth", 0))
    # From 3.17 on, DRF can write big integers as strings, though not in relations.
    return name != field.name or not getattr(api_settings, "COERCE_BIGINT_TO_STRING", False)
