"""Keeping raw keys out of str() and of forms. Each change leaves other models as they are."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cache
from typing import Any

from django import forms
from django.contrib.admin import widgets
from django.db import models

from ..core.errors import InvalidId
from ..core.wrapping import wrap
from ..orm.public import PublicField, public_at, public_field
from . import queries

Stock = Callable[..., object]

# The admin's pop-ups, links and autocomplete all pass the raw key.
_ADMIN_WIDGETS = (
    widgets.AutocompleteMixin,
    widgets.ForeignKeyRawIdWidget,
    widgets.RelatedFieldWidgetWrapper,
)


@cache
def install() -> None:
    """Called when the first public ID joins a model."""
    wrap(models.Model, "__str__", _describe)
    wrap(forms.ModelChoiceField, "prepare_value", _prepare_value)
    wrap(forms.ModelChoiceField, "bound_data", _bound_data)
    wrap(forms.ModelChoiceField, "to_python", _choose)
    wrap(forms.ModelMultipleChoiceField, "clean", _choose)
    wrap(forms.BaseModelFormSet, "add_fields", _add_fields)
    wrap(models.ForeignKey, "validate", _validate)
    queries.install()


def _describe(stock: Stock, row: models.Model) -> object:
    if (public := public_at(row, "pk")) is None or row.pk is None:
        return stock(row)
    return f"{type(row).__name__} object ({public.encode(row.pk)})"


def _public(field: Any) -> PublicField | None:
    """The public ID that a form field's choices go by, if they go by one."""
    if field.queryset is None or getattr(field, "takes_raw_keys", False):
        return None
    if isinstance(field.widget, _ADMIN_WIDGETS):
        return None
    return public_at(field.queryset.model, field.to_field_name or "pk")


def _prepare_value(stock: Stock, field: Any, value: object) -> object:
    prepared = stock(field, value)
    public = _public(field) if isinstance(prepared, int) else None
    return public.encode(prepared) if public and isinstance(prepared, int) else prepared


def _submitted(value: object) -> object:
    """A number that was submitted must not pass for a key, as an initial value does."""
    if isinstance(value, list | tuple | set):
        return [_submitted(each) for each in value]
    return str(value) if isinstance(value, int) else value


def _bound_data(stock: Stock, field: Any, data: object, initial: object) -> object:
    return stock(field, _submitted(data) if _public(field) else data, initial)


def _choose(stock: Stock, field: Any, value: object) -> object:
    if (public := _public(field)) is None:
        return stock(field, value)

    def as_key(given: object) -> object:
        # django-filter's fields have a choice that stands for NULL.
        if given in (*field.empty_values, getattr(field, "null_value", None)):
            return given
        if isinstance(given, str):
            with suppress(InvalidId):
                return public.decode_pasted(given)
        raise _invalid_choice(field, given)

    value = field.prepare_value(value if field.disabled else _submitted(value))
    raw = copy(field)
    raw.takes_raw_keys = True
    if field.to_field_name == public.name and public is public_field(field.queryset.model):
        raw.to_field_name = None
    try:
        return stock(raw, list(map(as_key, value)) if isinstance(value, list) else as_key(value))
    except forms.ValidationError as error:
        if getattr(error, "code", None) != "invalid_choice":
            raise
        missing = (error.params or {}).get("value")  # Django's message would show this key.
        shown = public.encode(missing) if isinstance(missing, int) else missing
        raise _invalid_choice(field, shown) from None


def _invalid_choice(field: Any, value: object) -> forms.ValidationError:
    return forms.ValidationError(
        field.error_messages["invalid_choice"], code="invalid_choice", params={"value": value}
    )


def _validate(stock: Stock, field: Any, value: object, model_instance: object) -> None:
    try:
        stock(field, value, model_instance)
    except forms.ValidationError as error:
        params = getattr(error, "params", None) or {}
        public = public_at(field.related_model, field.target_field.name)
        if public and isinstance(value, int):
            with suppress(InvalidId):  # A number that is too large is no row's key.
                params |= dict.fromkeys(params.keys() & {"pk", "value"}, public.encode(value))
        raise


def _add_fields(stock: Stock, formset: Any, form: Any, index: int | None) -> None:
    stock(formset, form, index)
    # A formset reads each row's key from the request itself, as a number.
    if key := form.fields.get(formset.model._meta.pk.name):
        key.takes_raw_keys = key.widget.is_hidden
