"""Having a detail view find its row by public ID, since a raw key can be guessed."""

from collections.abc import Callable
from typing import Any

from django.http import Http404

from ..core.errors import InvalidId
from ..orm.paths import field_at
from ..orm.public import public_at


def model_of(view: object) -> Any:
    """Return the model that a view is about, as far as that can be told without a request."""
    meta = getattr(getattr(view, "serializer_class", None), "Meta", None)
    return getattr(getattr(view, "queryset", None), "model", getattr(meta, "model", None))


def has_lookup(view: Any) -> bool:
    return (view.lookup_url_kwarg or view.lookup_field) in getattr(view, "kwargs", ())


def get_object(original: Callable[..., object], view: Any) -> object:
    model: Any = model_of(view) or getattr(view.get_queryset(), "model", None)
    public = public_at(model, view.lookup_field)
    if public is None or public is field_at(model, view.lookup_field):
        return original(view)
    given, name = view.kwargs, view.lookup_url_kwarg or view.lookup_field
    try:
        view.kwargs = given | {name: public.decode(given[name])}
    except InvalidId:
        raise Http404(f"No {model._meta.object_name} has this public ID.") from None
    try:
        return original(view)
    finally:
        view.kwargs = given
