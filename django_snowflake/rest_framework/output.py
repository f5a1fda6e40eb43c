"""Keeping IDs exact in the fields whose type DRF does not know, such as a method field."""

from collections.abc import Callable, KeysView, ValuesView
from typing import Any

from django.db.models import Model, QuerySet
from rest_framework import serializers
from rest_framework.utils.serializer_helpers import ReturnDict, ReturnList

from ..core.text import MAX_SAFE_INTEGER
from ..orm.paths import field_at
from .fields import NumericIdField
from .sources import id_columns, sends_any_strings, source_of

_CONTAINERS = (dict, list, tuple, set, frozenset, QuerySet, KeysView, ValuesView)


def is_first_read(serializer: object) -> bool:
    return not hasattr(serializer, "_data") and sends_any_strings()


def data(original: Callable[[Any], object], serializer: Any) -> object:
    """Stand in for `serializer.data`, which also has what a to_representation() has added."""
    serializer._data = _exact(original(serializer), serializer, _model_of_rows(serializer.instance))
    return serializer._data


def _model_of_rows(rows: Any) -> Any:
    if isinstance(rows, QuerySet):
        return rows.model
    first = rows[0] if isinstance(rows, list | tuple) and rows else rows
    return type(first) if isinstance(first, Model) else None


def keeps_numbers(field: Any, root_model: Any = None) -> bool:
    """Return True if a field is known to hold something other than IDs, or is to send numbers."""
    if isinstance(field, serializers.BaseSerializer):
        return False
    if isinstance(field, NumericIdField):
        return True
    model, path = source_of(field, root_model)
    model_field = field_at(model, path)
    if model_field is None or id_columns(model, path):
        return False
    # A relation of the project's own class may describe the related row in full.
    writer = type(getattr(field, "child_relation", field))
    return not model_field.is_relation or writer.__module__.startswith("rest_framework.")


def _may_change(value: object) -> bool:
    if isinstance(value, int):
        return abs(value) > MAX_SAFE_INTEGER
    # Another serializer's data has been through here already.
    return isinstance(value, _CONTAINERS) and not isinstance(value, ReturnDict | ReturnList)


def _exact(value: Any, field: Any, root_model: Any) -> Any:
    """Return the value with its large integers as strings, or the same object if it has none."""
    if not _may_change(value) or (field is not None and keeps_numbers(field, root_model)):
        return value
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, dict):
        fields: Any = field.fields if isinstance(field, serializers.Serializer) else {}
        changes = {
            name: exact
            for name, item in value.items()
            if _may_change(item)
            and (exact := _exact(item, fields.get(name), root_model)) is not item
        }
        return {**value, **changes} if changes else value
    child = getattr(field, "child", None)
    child = child if isinstance(child, serializers.BaseSerializer) else None
    items = [_exact(item, child, root_model) for item in value]
    return value if all(new is old for new, old in zip(items, value, strict=True)) else items
