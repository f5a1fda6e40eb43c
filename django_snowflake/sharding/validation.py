"""Validation and forms, for models whose rows are in several databases."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from ..core.errors import ShardError, ShardMismatch
from ..orm.paths import field_at
from .fields import is_sharded
from .guards import check_links, only_shard

checking_uniqueness = ContextVar("checking_uniqueness", default=False)


@contextmanager
def in_every_database() -> Iterator[None]:
    """Lets exists() ask each database, for a query that names no shard."""
    token = checking_uniqueness.set(True)
    try:
        yield
    finally:
        checking_uniqueness.reset(token)


def call_unique_validator(
    original: Callable[..., None], /, *args: object, **kwargs: object
) -> None:
    with in_every_database():
        original(*args, **kwargs)


def check_values(instance: models.Model, values: Mapping[str, Any]) -> None:
    """Raise ShardMismatch if saving these values, links included, would cross shards."""
    changed, links = copy(instance), []
    for name, value in values.items():
        field = field_at(instance, name) or field_at(instance, name.removesuffix("_set"))
        if field and (field.many_to_many or field.one_to_many):
            links += [row for row in value if isinstance(row, models.Model) and is_sharded(row)]
        elif field and field.concrete and not isinstance(value, Mapping):
            is_row = isinstance(value, models.Model)
            vars(changed)[field.attname] = (
                getattr(value, field.target_field.attname) if is_row else value
            )
    if only_shard(changed) is not None:
        for row in links:
            check_links(changed, type(row), [row.pk])


def post_clean(stock: Callable[..., None], form: forms.ModelForm) -> None:  # type: ignore[type-arg]
    """Wraps BaseModelForm._post_clean(). A model's own validation never sees its links."""
    stock(form)
    if is_sharded(form.instance) and not form.errors:
        links = {
            f.name: form.cleaned_data.get(f.name, ()) for f in form.instance._meta.many_to_many
        }
        try:
            check_values(form.instance, links)
        except ShardMismatch as error:
            form.add_error(None, str(error))


class IdsOrSelect(forms.Select):
    """A list of choices if its queryset names a shard, and otherwise a box for IDs."""

    def render(self, name: str, value: Any, *args: Any, **kwargs: Any) -> SafeString:
        with suppress(ShardError):
            return super().render(name, value, *args, **kwargs)
        ids = value if isinstance(value, list | tuple) else [value]
        text = ", ".join(str(id_) for id_ in ids if id_ is not None)
        return forms.TextInput(self.attrs).render(name, text, *args, **kwargs)

    def use_required_attribute(self, initial: object) -> bool:
        with suppress(ShardError):
            return super().use_required_attribute(initial)
        return True


class IdsOrSelectMultiple(IdsOrSelect, forms.SelectMultiple):
    def value_from_datadict(self, data: Any, files: Any, name: str) -> object:
        values = super().value_from_datadict(data, files, name)
        if not isinstance(values, list):
            return values
        return [id_ for value in values for id_ in str(value).replace(",", " ").split()]


class ShardedChoicesField(forms.ModelMultipleChoiceField):  # type: ignore[type-arg]
    widget = IdsOrSelectMultiple

    def clean(self, value: object) -> Any:
        try:
            return super().clean(value)
        except ShardError:
            raise ValidationError(_("Choose rows of one shard only."), "invalid_choice") from None


def formfield(stock: Callable[..., object], field: Any, **kwargs: Any) -> object:
    """Wraps ForeignKey's and ManyToManyField's."""
    if isinstance(field.related_model, type) and is_sharded(field.related_model):
        if field.many_to_many:
            kwargs.setdefault("form_class", ShardedChoicesField)
        elif "form_class" not in kwargs:
            kwargs.setdefault("widget", IdsOrSelect)
    return stock(field, **kwargs)
