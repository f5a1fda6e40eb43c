"""Turning DRF's own fields into ours, as they join a serializer, if they read an ID.

A field's class is changed in place. So it keeps whatever its serializer has set on it, and it makes
no difference whether it was declared, built from the model, or added later.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, cast

from django.db.models import CompositePrimaryKey
from rest_framework import serializers

from ..orm.columns import id_column
from ..orm.paths import field_at
from .fields import (
    CompositeKeyField,
    OwnPublicIdField,
    RowOrKeyField,
    SnowflakeIdField,
    id_class,
    part_columns,
)
from .relations import IdSlugRelatedField, KeyRelatedField, SnowflakeRelatedField, key_field
from .sources import CONTAINERS, related_model, sends_strings, source_of

_SCALARS = (
    serializers.IntegerField,
    serializers.ReadOnlyField,
    serializers.CharField,
    serializers.ModelField,
)
# The arguments that every field takes. DRF copies a field by passing its arguments again.
_SHARED_ARGUMENTS = serializers.Field.__init__.__kwdefaults__ or {}


def may_hold_ids(field: object) -> bool:
    return isinstance(field, (*_SCALARS, *CONTAINERS, serializers.RelatedField))


def bind(original: Callable[..., None], field: Any, *args: object, **kwargs: object) -> None:
    original(field, *args, **kwargs)
    if not isinstance(field.parent, serializers.Serializer):
        return
    if relation := relation_in(field):
        _adapt_relation(relation)
    # What a class of the project's own writes is up to that class.
    elif isinstance(field, _SCALARS) and type(field).__module__.startswith("rest_framework."):
        _adapt_scalar(field, *source_of(field))


def relation_in(field: Any) -> Any:
    """Return the relation that a field is, or is a list or a dictionary of, or else None."""
    while isinstance(field, CONTAINERS):
        field = getattr(field, "child_relation", None) or cast("Any", field).child
    return field if isinstance(field, serializers.RelatedField) else None


def _adapt_scalar(field: Any, model: Any, path: str) -> None:
    column, is_text = id_column(model, path), isinstance(field, serializers.CharField)
    if column is None:
        key = field_at(model, path)
        parts = part_columns(key) if isinstance(key, CompositePrimaryKey) else ()
        if any(part and sends_strings(part, field) for part in parts):
            change_class(field, CompositeKeyField)
    elif column.gives == "text":
        if not is_text and "__" not in path:
            change_class(field, OwnPublicIdField)
    elif column.gives == "row":  # A row from values() has the key under the relation's name.
        if column.is_public and not is_text:
            change_class(field, RowOrKeyField)
    elif column.gives in ("key", "any key"):
        if (column.is_public or not is_text) and (kind := id_class(field, column)):
            # DRF may have been told to write big integers as strings already.
            is_string = column.is_public or isinstance(field.to_representation(1), str)
            change_class(field, SnowflakeIdField if is_string else kind)
        field.allow_null |= field.read_only and column.field.null


def _adapt_relation(field: Any) -> None:
    is_slug = isinstance(field, serializers.SlugRelatedField)
    if not (is_slug or isinstance(field, serializers.PrimaryKeyRelatedField)):
        return
    model = related_model(field)
    if model is None:
        base = IdSlugRelatedField if is_slug else KeyRelatedField
        field.__class__ = with_base(field.__class__, base)
    elif (key := key_field(field, model)) is not getattr(field, "pk_field", None):
        base = IdSlugRelatedField if is_slug else SnowflakeRelatedField
        field.__class__, field.pk_field = with_base(field.__class__, base), key
        # A list of choices would have to read every shard.
        for each in (field, field.parent) if key._column.keys[0].sharded else ():
            if isinstance(each, serializers.RelatedField | serializers.ManyRelatedField):
                each.style = {"base_template": "input.html"} | each.style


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
def with_base(kind: type, base: type) -> type:
    """Put our class below one of the project's, whose own methods then still come first."""
    if issubclass(kind, base):
        return kind
    return base if issubclass(base, kind) else type(kind.__name__, (kind, base), {})
