"""Forms for models whose rows are in several databases."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from ..core.errors import ShardError, ShardMismatch
from .guards import check_values
from .keys import is_sharded


def edits_shard(form: Any) -> bool:
    return is_sharded(form.instance)


def post_clean(original: Callable[..., None], form: "forms.ModelForm[Any]") -> None:
    """Check the form's links too, which a model's own validation never sees."""
    original(form)
    if not form.errors:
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


def leads_to_shard(link: Any) -> bool:
    return is_sharded(link.related_model)


def formfield(original: Callable[..., object], link: Any, **kwargs: Any) -> object:
    """Offer a box for IDs, since a list of choices would have to read every shard."""
    if link.many_to_many:
        kwargs.setdefault("form_class", ShardedChoicesField)
    elif "form_class" not in kwargs:
        kwargs.setdefault("widget", IdsOrSelect)
    return original(link, **kwargs)
