"""Making the choices of a form use public IDs."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from typing import Any

from django import forms
from django.contrib.admin.widgets import ForeignKeyRawIdWidget, RelatedFieldWidgetWrapper

from ..core.errors import InvalidId
from .notation import PublicField, public_at, public_field

Original = Callable[..., object]


def public_id_of(field: Any) -> PublicField | None:
    """Return the public ID that a form field's choices have as their values, if they have one."""
    # The admin's pop-ups and links pass the raw key.
    is_admin = isinstance(field.widget, ForeignKeyRawIdWidget | RelatedFieldWidgetWrapper)
    if is_admin or getattr(field, "takes_raw_keys", False):
        return None
    return public_at(getattr(field.queryset, "model", None), field.to_field_name or "pk")


def _uses_raw_keys(field: Any, public: PublicField) -> bool:
    """Return True for an autocomplete widget, whose own view sends raw keys and filters by them."""
    fetches_choices = hasattr(type(field.widget), "url") or hasattr(field.widget, "get_url")
    return fetches_choices and field.to_field_name != public.name


def prepare_value(original: Original, field: Any, value: object) -> object:
    prepared = original(field, value)
    public: Any = public_id_of(field)
    if _uses_raw_keys(field, public):
        with suppress(InvalidId):
            return public.decode(prepared)
        return prepared
    return public.encode(prepared) if isinstance(prepared, int) else prepared


def _submitted(value: object) -> object:
    """Turn submitted numbers into text, so that they are not taken for initial keys."""
    if isinstance(value, list | tuple | set):
        return [_submitted(each) for each in value]
    return str(value) if isinstance(value, int) else value


def bound_data(original: Original, field: Any, data: object, initial: object) -> object:
    return original(field, _submitted(data), initial)


def choose(original: Original, field: Any, value: object) -> object:
    public: Any = public_id_of(field)

    def as_key(given: object) -> object:
        # django-filter's fields have a choice that stands for NULL.
        if given in (*field.empty_values, getattr(field, "null_value", None)):
            return given
        if isinstance(given, str):
            with suppress(InvalidId):
                return public.decode_pasted(given)
        if _uses_raw_keys(field, public):
            return given
        raise _invalid_choice(field, given)

    value = field.prepare_value(value if field.disabled else _submitted(value))
    raw = copy(field)
    raw.takes_raw_keys = True
    if field.to_field_name == public.name and public is public_field(field.queryset.model):
        raw.to_field_name = None
    try:
        return original(raw, list(map(as_key, value)) if isinstance(value, list) else as_key(value))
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


def has_public_key(formset: Any) -> bool:
    return bool(public_at(getattr(formset, "model", None), "pk"))


def add_fields(original: Original, formset: Any, form: Any, index: int | None) -> None:
    original(formset, form, index)
    # A formset reads each row's key from the request itself, as a number.
    key = form.fields.get(formset.model._meta.pk.name)
    if key:
        key.takes_raw_keys = key.widget.is_hidden
