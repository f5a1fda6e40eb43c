"""Reading a project's serializer and view classes for ways around a public ID."""

from collections.abc import Iterator

from rest_framework import generics, mixins, serializers

from ..orm.public import public_at
from .audit import descendants
from .fields import SnowflakeCreatedAtField
from .paging import model_of

_ON_ONE_ROW = (mixins.RetrieveModelMixin, mixins.UpdateModelMixin, mixins.DestroyModelMixin)


def leaks() -> Iterator[tuple[type, str, str]]:
    """Each class that gives away what a public ID hides, with the cause and the cure."""
    for serializer in descendants(serializers.ModelSerializer):
        meta = getattr(serializer, "Meta", None)
        if not hasattr(model := getattr(meta, "model", None), "_meta"):
            continue
        if getattr(meta, "id_str", False) and public_at(model, "pk"):
            yield serializer, "id_str asks for the raw key beside a public ID.", "Remove it."
        for name, field in serializer._declared_fields.items():
            path = str(field.source).replace(".", "__")
            if isinstance(field, SnowflakeCreatedAtField) and public_at(model, path):
                yield (
                    serializer,
                    f"{name} shows the millisecond inside a key that has a public ID.",
                    "Remove it, or silence this check if the time is no secret.",
                )
    for view in descendants(generics.GenericAPIView):
        if not issubclass(view, _ON_ONE_ROW):
            continue
        name = view.lookup_field
        public = public_at(model_of(view), name) if isinstance(name, str) else None
        if public and name.rpartition("__")[2] != public.name:
            yield (
                view,
                "This view finds a row by its raw key, which can be guessed.",
                f'Set lookup_field = "{public.name}".',
            )
