"""Reading a project's serializer and view classes for ways around a public ID."""

from collections.abc import Iterator
from typing import Any

from rest_framework import generics, mixins, relations, serializers

from .. import conf
from ..orm.generic import is_generic_id
from ..orm.paths import field_at, id_field_at
from ..orm.public import public_at, public_field
from .audit import descendants, model_serializers, path_of, writes_as_drf_does
from .fields import SnowflakeCreatedAtField, query_path
from .paging import model_of
from .serializers import SnowflakeSerializerMixin

_ON_ONE_ROW = (mixins.RetrieveModelMixin, mixins.UpdateModelMixin, mixins.DestroyModelMixin)
_PLAIN = (serializers.IntegerField, serializers.CharField, serializers.ReadOnlyField)


def leaks() -> Iterator[tuple[str, str, str]]:
    """The cause, the cure and the place of each thing that gives away what a public ID hides."""
    for serializer, names in model_serializers():
        if getattr(serializer.Meta, "id_str", False) and public_at(serializer.Meta.model, "pk"):
            yield (
                "id_str asks for the raw key beside a public ID in",
                "Remove it.",
                path_of(serializer),
            )
        for name in dict.fromkeys([*names, *serializer._declared_fields]):
            if leak := _leak(serializer, name, is_listed=name in names):
                yield *leak, f"{path_of(serializer)}.{name}"
    for view in descendants(generics.GenericAPIView):
        name = view.lookup_field
        if issubclass(view, _ON_ONE_ROW) and isinstance(name, str):
            public = public_at(model_of(view), name)
            if public and name.rpartition("__")[2] != public.name:
                yield (
                    "These views find a row by its raw key, which can be guessed",
                    f'Set lookup_field = "{_path_to_public_id(model_of(view), name)}".',
                    path_of(view),
                )


def _leak(serializer: Any, name: str, *, is_listed: bool) -> tuple[str, str] | None:
    model, declared = serializer.Meta.model, serializer._declared_fields.get(name)
    path = query_path(model, *str(getattr(declared, "source", None) or name).split("."))
    if isinstance(declared, SnowflakeCreatedAtField) and public_at(model, path):
        return (
            "These fields show the millisecond inside a key that has a public ID",
            "Remove them, or silence this check if the time is no secret.",
        )
    # DRF's own serializers are known to write raw keys, and may be meant to.
    is_ours = issubclass(serializer, SnowflakeSerializerMixin) or conf.read()[0].drf_string_ids
    if not (is_ours and is_listed):
        return None
    if is_generic_id(model, path):
        return (
            "These fields of generic relations hold raw keys, also of rows that have a public ID",
            "Leave them out and show the target's public_id, or silence this check if no target "
            "has one.",
        )
    field = getattr(declared, "child_relation", declared)
    if isinstance(field, relations.PrimaryKeyRelatedField):
        related = getattr(field.queryset, "model", None)
        is_raw: object = public_at(related, "pk") if related else public_at(model, path)
    else:
        is_raw = isinstance(field, _PLAIN) and id_field_at(model, path) and public_at(model, path)
    if is_raw and writes_as_drf_does(type(field)):
        return (
            "These fields write or accept the raw key of a row that has a public ID",
            "Use SnowflakeRelatedField for a relation, and SnowflakeIdField for a key.",
        )
    return None


def _path_to_public_id(model: Any, name: str) -> str:
    """A key that is a link has its public ID in the row that it leads to."""
    *path, last = name.split("__")
    owner = field_at(model, "__".join(path)).related_model if path else model
    field = field_at(owner, last)
    while field.is_relation and not (field is owner._meta.pk and public_field(owner)):
        path.append(field.name)
        owner, field = field.related_model, field.related_model._meta.pk
    return "__".join([*path, getattr(public_field(owner), "name", "")])
