"""What DRF does differently for a model that has a public ID."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from django.apps import apps
from django.db.models import Model
from django.http import Http404
from django.urls import NoReverseMatch
from rest_framework import serializers
from rest_framework.fields import SkipField

from ..core.errors import InvalidId
from ..orm.paths import field_at
from .paths import public_at, public_field


def model_of(view: object) -> Any:
    """Return the model that a view is about, as far as that can be told without a request."""
    meta = getattr(getattr(view, "serializer_class", None), "Meta", None)
    return getattr(getattr(view, "queryset", None), "model", getattr(meta, "model", None))


def has_lookup(view: Any) -> bool:
    return (view.lookup_url_kwarg or view.lookup_field) in getattr(view, "kwargs", ())


def get_object(original: Callable[..., object], view: Any) -> object:
    """Decode the key in the URL. Which model it belongs to shows only in the view's queryset."""
    given, filter_queryset = view.kwargs, view.filter_queryset
    name = view.lookup_url_kwarg or view.lookup_field

    def filter_and_decode(queryset: object) -> object:
        rows = filter_queryset(queryset)
        model: Any = getattr(rows, "model", None)
        public = public_at(model, view.lookup_field)
        if public and public is not field_at(model, view.lookup_field):
            try:
                view.kwargs = given | {name: public.decode(given[name])}
            except InvalidId:
                raise Http404(f"No {model._meta.object_name} has this public ID.") from None
        return rows

    view.filter_queryset = filter_and_decode
    try:
        return original(view)
    finally:
        view.kwargs, view.filter_queryset = given, filter_queryset


class PublicLinkField(serializers.HyperlinkedRelatedField):  # type: ignore[type-arg]
    """A link by public ID. The URL's parameter may be named after that, or be DRF's usual pk."""

    def get_url(self, *args: Any, **kwargs: Any) -> str | None:
        try:
            return super().get_url(*args, **kwargs)
        except NoReverseMatch:
            self.lookup_url_kwarg = "pk"
            return super().get_url(*args, **kwargs)

    def get_object(self, view_name: str, view_args: Any, view_kwargs: Any) -> Any:
        view_kwargs = {self.lookup_url_kwarg: view_kwargs.get("pk"), **view_kwargs}
        return super().get_object(view_name, view_args, view_kwargs)


def hide_generic_key(field: Any, model: Any, name: str) -> None:
    for generic in model._meta.private_fields:
        if getattr(generic, "fk_field", None) == name and _has_public_ids():
            field.get_attribute = partial(_unless_public, field.get_attribute, generic)


@cache
def _has_public_ids() -> bool:
    return any(map(public_field, apps.get_models()))


def _unless_public(get_attribute: Callable[[object], object], generic: Any, row: Any) -> object:
    """Leave out an object_id that is the raw key of a row with a public ID.

    To send the public ID would let a client have any number encrypted, by writing it there first.
    """
    type_id = isinstance(row, Model) and row.serializable_value(generic.ct_field)
    if type_id:
        target = generic.get_content_type(id=type_id, using=row._state.db).model_class()
        if public_at(target, "pk"):
            raise SkipField
    return get_attribute(row)
