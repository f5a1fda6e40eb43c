"""Finding the column that a serializer's field reads, and whether to send its IDs as strings."""

from functools import lru_cache
from typing import Any

from rest_framework import serializers

from .. import conf
from ..core.layout import bits_of
from ..orm.columns import IdColumn
from ..orm.paths import field_at, is_model

CONTAINERS = (serializers.ManyRelatedField, serializers.ListField, serializers.DictField)


def parent_of(field: Any) -> Any:
    # A serializer may ask for its fields before Field.__init__() has given it this attribute.
    return getattr(field, "parent", None)


def source_of(field: Any) -> tuple[Any, str]:
    """Return the model of a field's serializer, if that is known, and the path that it reads."""
    while isinstance(parent_of(field), CONTAINERS):
        field = field.parent
    model = _model_of(parent_of(field))
    return (model, query_path(model, *field.source_attrs)) if model else (None, "")


def _model_of(serializer: Any) -> Any:
    """Return a serializer's model. For a plain one that is nested, its source decides."""
    model = getattr(getattr(serializer, "Meta", None), "model", None)
    if hasattr(model, "_meta"):
        return model
    if not isinstance(serializer, serializers.BaseSerializer):
        return None
    if isinstance(parent_of(serializer), serializers.ListSerializer):
        serializer = serializer.parent
    return model_at(*source_of(serializer))


def model_at(model: Any, path: str) -> Any:
    """Return the model of the rows that a path gives, or names by their key."""
    if not path:  # A source of "*", as a link named "url" has, gives the row itself.
        return model
    field = field_at(model, path)
    owner = field.model if getattr(field, "primary_key", False) else None
    return getattr(field, "related_model", None) or owner


def related_model(relation: Any) -> Any:
    """Return the model that a relation leads to, or None if only its rows can tell."""
    model = getattr(relation.queryset, "model", None) or model_at(*source_of(relation))
    return model if is_model(model) else None


@lru_cache(maxsize=1024)  # A serializer makes its fields again for each request.
def query_path(model: Any, *attrs: str) -> str:
    """Spell attributes as a query would, such as "story_set" and "all" as "story"."""
    names: list[str] = []
    for attr in attrs:
        if attr == "all" and names and not field_at(model, attr):
            continue
        relations = model._meta.related_objects if hasattr(model, "_meta") else ()
        names.append(next((r.name for r in relations if r.get_accessor_name() == attr), attr))
        model = getattr(field_at(model, names[-1]), "related_model", None)
    return "__".join(names)


def can_be_rounded(column: IdColumn | None) -> bool:
    """Return True if the IDs of a column, or else the project's, can pass 2**53."""
    keys = column.keys if column else [None]
    layouts = (getattr(key, "layout", None) or conf.layout() for key in keys)
    return not all(bits_of(layout).is_exact_in_javascript for layout in layouts)


def sends_strings(column: IdColumn | None, field: Any = None) -> bool:
    """Return True if a field of DRF's own is to send the IDs of this column as strings."""
    if column and column.is_public:
        return True
    # The fields that our own serializers build are strings whatever the settings say.
    while (parent := parent_of(field)) is not None:
        if field.field_name in getattr(parent, "_declared_fields", ()):
            break
        if getattr(field := parent, "_builds_string_ids", False):
            return True
    setting = conf.get().drf_string_ids
    return can_be_rounded(column) if setting is None else setting
