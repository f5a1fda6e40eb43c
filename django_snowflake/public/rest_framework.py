"""What DRF does differently for a model that has a public ID."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from django.core.exceptions import ObjectDoesNotExist
from django.db.models import Model
from django.http import Http404
from django.urls import NoReverseMatch
from rest_framework import serializers
from rest_framework.fields import Field, SkipField
from rest_framework.generics import GenericAPIView
from rest_framework.relations import PKOnlyObject

from ..core.errors import InvalidId
from ..orm.columns import id_column
from ..patches import replacing
from ..rest_framework.binding import may_hold_ids, relation_in, with_base
from ..rest_framework.relations import IdRelation
from ..rest_framework.sources import related_model, source_of
from .notation import public_at, public_field


@cache
def install() -> None:
    Field.bind = replacing(Field.bind, bind, when=may_hold_ids)
    GenericAPIView.get_object = replacing(GenericAPIView.get_object, get_object, when=has_lookup)


def has_lookup(view: Any) -> bool:
    return (view.lookup_url_kwarg or view.lookup_field) in getattr(view, "kwargs", ())


def get_object(original: Callable[..., object], view: Any) -> object:
    """Decode the key in the URL. Which model it belongs to shows only in the view's queryset."""
    given, filter_queryset = view.kwargs, view.filter_queryset
    name = view.lookup_url_kwarg or view.lookup_field

    def filter_and_decode(queryset: object) -> object:
        rows = filter_queryset(queryset)
        model: Any = getattr(rows, "model", None)
        column = id_column(model, view.lookup_field)
        if column and column.is_public and column.gives != "text":
            try:
                view.kwargs = given | {name: column.notation.decode(given[name])}
            except InvalidId:
                raise Http404(f"No {model._meta.object_name} has this public ID.") from None
        return rows

    view.filter_queryset = filter_and_decode
    try:
        return original(view)
    finally:
        view.kwargs, view.filter_queryset = given, filter_queryset


class PublicLinkField(serializers.HyperlinkedRelatedField[Any]):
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


class LinkToAnyModel(IdRelation, serializers.HyperlinkedRelatedField[Any]):
    """A link by pk, whose model only its rows and get_queryset() can tell."""

    def get_url(self, obj: Any, *args: Any, **kwargs: Any) -> str | None:
        if (public := public_at(self._model_of(obj), "pk")) and obj.pk is not None:
            obj = PKOnlyObject(public.encode(obj.pk))
        return super().get_url(obj, *args, **kwargs)

    def get_object(self, view_name: str, view_args: Any, view_kwargs: Any) -> Any:
        public, name = (
            public_at(getattr(self.get_queryset(), "model", None), "pk"),
            self.lookup_url_kwarg,
        )
        try:
            decoded = {name: public.decode(view_kwargs[name])} if public else {}
        except InvalidId:
            raise ObjectDoesNotExist from None
        return super().get_object(view_name, view_args, view_kwargs | decoded)


def bind(original: Callable[..., None], field: Any, *args: object, **kwargs: object) -> None:
    """Keep raw keys out of hyperlinks, and out of a generic relation's object ID."""
    original(field, *args, **kwargs)
    if not isinstance(field.parent, serializers.Serializer):
        return
    link = relation_in(field)
    if isinstance(link, serializers.HyperlinkedRelatedField):
        _link_by_public_id(link)
    elif link is None:
        model, path = source_of(field)
        for generic in model._meta.private_fields if model else ():
            if getattr(generic, "fk_field", None) == path:
                field.get_attribute = partial(_unless_public, field.get_attribute, generic)


def _link_by_public_id(link: Any) -> None:
    if link.lookup_field != "pk" or "lookup_field" in link._kwargs:
        return
    if (model := related_model(link)) is None:
        link.__class__ = with_base(link.__class__, LinkToAnyModel)
    elif public := public_field(model):
        link.__class__ = with_base(link.__class__, PublicLinkField)
        link.lookup_field = public.name
        link.lookup_url_kwarg = link._kwargs.get("lookup_url_kwarg", public.name)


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
