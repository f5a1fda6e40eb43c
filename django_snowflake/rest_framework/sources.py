"""Finding the model field that a serializer's field reads, and whether it holds IDs."""

from functools import cache, lru_cache
from typing import Any

from django.apps import apps
from django.db.models import ForeignObjectRel, ManyToManyField
from rest_framework import serializers

from .. import conf
from ..core.layout import bits_of
from ..orm.fields import IdField
from ..orm.paths import field_at, id_field, is_generic_id


def parent_of(field: Any) -> Any:
    # A serializer may ask for its fields before Field.__init__() has given it this attribute.
    return getattr(field, "parent", None)


def source_of(field: Any, root_model: Any = None) -> tuple[Any, str]:
    """Return the model of a field's serializer, if that is known, and the path that it reads."""
    if isinstance(field.parent, serializers.ManyRelatedField | serializers.ListField):
        field = field.parent
    model = _model_of(field.parent, root_model)
    return (model, query_path(model, *field.source_attrs)) if model else (None, "")


def _model_of(serializer: Any, root_model: Any) -> Any:
    """Return a serializer's model. For a plain one that is nested, its source decides."""
    model = getattr(getattr(serializer, "Meta", None), "model", None)
    if hasattr(model, "_meta"):
        return model
    if not isinstance(serializer, serializers.BaseSerializer):
        return None
    if isinstance(parent_of(serializer), serializers.ListSerializer):
        serializer = serializer.parent
    if parent_of(serializer) is None:
        return root_model
    outer, path = source_of(serializer, root_model)
    return getattr(field_at(outer, path), "related_model", None) if path else outer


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


@lru_cache(maxsize=1024)
def id_columns(model: Any, path: str) -> tuple[IdField, ...]:
    """Return the ID field whose values a path gives. A generic relation can give any model's."""
    field = field_at(model, path)
    if isinstance(field, ManyToManyField | ForeignObjectRel):
        keys = [field.related_model._meta.pk]
    elif field and is_generic_id(field.model, field.name):
        keys = [other._meta.pk for other in apps.get_models()]
    else:
        keys = [field]
    return tuple(dict.fromkeys(filter(None, map(id_field, keys))))


def can_be_rounded(column: object = None) -> bool:
    """Return True if the IDs of a column, or else the project's, can pass 2**53."""
    layout = getattr(column, "layout", None) or conf.layout()
    return not bits_of(layout).is_exact_in_javascript


def sends_strings(*columns: object) -> bool:
    """Return True if DRF's own fields are to send the IDs of these columns as strings."""
    setting = conf.get().drf_string_ids
    return any(map(can_be_rounded, columns)) if setting is None else setting


def sends_any_strings() -> bool:
    return sends_strings(None, *_columns_with_their_own_layout())


@cache
def _columns_with_their_own_layout() -> list[object]:
    fields = (field for model in apps.get_models() for field in model._meta.local_fields)
    return [field for field in fields if getattr(field, "_own_layout", None)]
