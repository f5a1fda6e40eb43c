"""Turning DRF's own fields into ours, as they join a serializer, if they read an ID.

A field's class is changed in place. So it keeps whatever its serializer has set on it, and it makes
no difference whether it was declared, built from the model, or added later.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from django.db.models import CompositePrimaryKey
from rest_framework import serializers

from ..orm.paths import field_at, id_field, id_field_at
from ..public.paths import PublicField, public_at, public_field
from ..public.rest_framework import PublicLinkField, hide_generic_key
from .fields import (
    CompositeKeyField,
    IdSlugRelatedField,
    NumericIdField,
    OwnPublicIdField,
    SnowflakeIdField,
    SnowflakeRelatedField,
)
from .sources import can_be_rounded, id_columns, parent_of, sends_strings, source_of

_SCALARS = (
    serializers.IntegerField,
    serializers.ReadOnlyField,
    serializers.CharField,
    serializers.ModelField,
)
# The arguments that every field takes. DRF copies a field by passing its arguments again.
_SHARED_ARGUMENTS = serializers.Field.__init__.__kwdefaults__ or {}


def may_hold_ids(field: object) -> bool:
    return isinstance(field, (*_SCALARS, serializers.RelatedField, serializers.ManyRelatedField))


def bind(original: Callable[..., None], field: Any, *args: object, **kwargs: object) -> None:
    original(field, *args, **kwargs)
    if not isinstance(field.parent, serializers.Serializer):
        return
    model, path = source_of(field)
    if isinstance(field, _SCALARS):
        if model_field := field_at(model, path):
            _adapt_scalar(field, model, path, model_field)
        return
    relation = getattr(field, "child_relation", field)
    related = getattr(getattr(relation, "queryset", None), "model", None)
    if related is None:  # A link with no source, as "url" is, leads to the row itself.
        related = getattr(field_at(model, path), "related_model", None) if path else model
    if hasattr(related, "_meta"):
        _adapt_relation(relation, related)


def _adapt_scalar(field: Any, model: Any, path: str, model_field: Any) -> None:
    if model._meta.private_fields and "__" not in path:
        hide_generic_key(field, model, path)
    if not type(field).__module__.startswith("rest_framework."):
        return  # What a class of the project's own writes is up to that class.
    is_text = isinstance(field, serializers.CharField)
    if isinstance(model_field, PublicField):
        if not is_text and "__" not in path:
            change_class(field, OwnPublicIdField)
    elif isinstance(model_field, CompositePrimaryKey):
        columns = [column for part in model_field.fields if (column := id_field(part))]
        is_public = any(public_at(part.model, part.name) for part in model_field.fields)
        if columns and (is_public or _wants_strings(field, *columns)):
            change_class(field, CompositeKeyField)
    elif id_columns(model, path) and (id_field_at(model, path) or not model_field.is_relation):
        if public_at(model, path):
            change_class(field, SnowflakeIdField)
        elif not is_text and (kind := _id_class(field, *id_columns(model, path))):
            # DRF may have been told to write big integers as strings already.
            change_class(
                field, SnowflakeIdField if isinstance(field.to_representation(1), str) else kind
            )
        field.allow_null |= field.read_only and model_field.null


def _adapt_relation(field: Any, related: Any) -> None:
    if isinstance(field, serializers.HyperlinkedRelatedField):
        _adapt_link(field, related)
        return
    if isinstance(field, serializers.SlugRelatedField):
        path, base = field.slug_field, IdSlugRelatedField
    elif isinstance(field, serializers.PrimaryKeyRelatedField) and (
        _has_plain_key(field) or public_at(related, "pk")
    ):
        path, base = "pk", SnowflakeRelatedField  # type: ignore[assignment]
    else:
        return
    column = id_field_at(related, path)
    if not column:
        return
    if kind := SnowflakeIdField if public_at(related, path) else _id_class(field, column):
        field.__class__ = _with_base(field.__class__, base)
        field.related_model, field.pk_field = related, kind()
        field.pk_field.parent = field
        if column.sharded:  # A list of choices would have to read every shard.
            for each in (field, field.parent):
                if may_hold_ids(each):
                    each.style = {"base_template": "input.html"} | each.style


def _adapt_link(field: Any, related: Any) -> None:
    public = public_field(related)
    if public and field.lookup_field == "pk" and "lookup_field" not in field._kwargs:
        field.__class__ = _with_base(field.__class__, PublicLinkField)
        field.lookup_field = public.name
        field.lookup_url_kwarg = field._kwargs.get("lookup_url_kwarg", public.name)


def _has_plain_key(field: Any) -> bool:
    return field.pk_field is None or type(field.pk_field) is serializers.IntegerField


def _id_class(field: Any, *columns: object) -> type[SnowflakeIdField] | None:
    """Choose the field for IDs that are not public. None if DRF's own is exact already."""
    if _wants_strings(field, *columns):
        return SnowflakeIdField
    return NumericIdField if any(map(can_be_rounded, columns)) else None


def _wants_strings(field: Any, *columns: object) -> bool:
    # The fields that our own serializers build are strings whatever the settings say.
    while parent_of(field) and field.field_name not in getattr(
        field.parent, "_declared_fields", ()
    ):
        field = field.parent
        if getattr(field, "_builds_string_ids", False):
            return True
    return sends_strings(*columns)


def change_class(field: Any, kind: type) -> None:
    """Change a field for integers or text into one for IDs."""
    given = field._kwargs
    if isinstance(field, serializers.CharField):  # Its own validators are for text.
        field.validators = list(given.get("validators", ()))
    for name in ("min_value", "max_value"):  # The field's validators still enforce these.
        vars(field).pop(name, None)
    field._kwargs = {name: value for name, value in given.items() if name in _SHARED_ARGUMENTS}
    field.__class__ = kind


@cache
def _with_base(kind: type, base: type) -> type:
    """Put our class below one of the project's, whose own methods then still come first."""
    if issubclass(kind, base):
        return kind
    return base if issubclass(base, kind) else type(kind.__name__, (kind, base), {})
