"""Form fields for IDs, and their reasons for refusing one, in the language of whoever typed."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _

from .core.errors import InvalidId
from .core.rounding import float_step, in_javascript, in_spreadsheet, spreadsheet_step
from .core.text import MAX_ID, MAX_SAFE_INTEGER, is_blank, pasted_id

__all__ = ["SnowflakeIdField"]

_MESSAGES = {
    "malformed": _("Enter an ID, which is made of the digits 0 to 9."),
    "rounded": _(
        "This is written as a decimal number, so a spreadsheet or JavaScript has probably "
        "rounded it. Copy the ID again from its source, as text."
    ),
    "shortened": _(
        "The dots show that this ID has been shortened. Copy the whole ID from its source."
    ),
    "negative": _("An ID cannot be negative. Check it for a stray minus sign."),
    "too_large": _("This is too large for an ID, which is at most 9223372036854775807."),
    "too_long": _("This text is too long for an ID. Give one ID."),
    "several": _("These are several IDs. Give one at a time."),
    "public": _("This is not a valid ID here. Copy it again, whole."),
    "timeless": _("This number comes from a counter, and holds no time."),
    "type": _("An ID is an integer or a string of digits, not a boolean, a list or an object."),
}


def translated(error: InvalidId) -> str:
    return str(_MESSAGES[error.code])


class IdInput(forms.TextInput):
    """Not type="number": browsers round such a value, and a scroll wheel changes it."""

    def __init__(self, attrs: dict[str, object] | None = None) -> None:
        super().__init__({"inputmode": "numeric", **(attrs or {})})

    def format_value(self, value: object) -> str | None:
        return None if value in (None, "") else str(value)


class SnowflakeIdField(forms.Field):
    """Takes an ID as people paste it, and cleans it to an int."""

    widget = IdInput
    _read = staticmethod(pasted_id)

    def __init__(self, **kwargs: Any) -> None:
        widget = kwargs.get("widget")
        if issubclass(widget if isinstance(widget, type) else type(widget), forms.NumberInput):
            del kwargs["widget"]  # The admin gives one to every integer field.
        super().__init__(**kwargs)

    def to_python(self, value: object) -> int | None:
        if value is None or (isinstance(value, str) and is_blank(value)):
            return None
        try:
            return self._read(value)
        except InvalidId as error:
            raise ValidationError(translated(error), code="invalid") from None

    def has_changed(self, initial: object, data: object) -> bool:
        if isinstance(initial, str) and initial.isdecimal():
            initial = int(initial)
        return super().has_changed(initial, data)


class _BlankUntilSaved(forms.BoundField):
    @cached_property
    def initial(self) -> object:
        # The instance behind a blank form is not the one that will be saved.
        initial, instance = super().initial, getattr(self.form, "instance", None)
        if instance and instance._state.adding and initial == getattr(instance, self.name, None):
            return None
        return initial


class GeneratedIdField(SnowflakeIdField):
    """For an editable model field that issues its own IDs."""

    bound_field_class = _BlankUntilSaved


def may_be_rounded(
    number: int,
    querysets: Iterable[models.QuerySet[models.Model]],
    column: str = "pk",
    *,
    by_spreadsheet: bool = False,
) -> bool:
    """Return True if another row's value of the column would be rounded to this number.

    Only rows that earlier releases or a counter have made can be that near to a stored round one.
    """
    by_spreadsheet &= spreadsheet_step(number) > 1 and number % spreadsheet_step(number) == 0
    if not (by_spreadsheet or (number > MAX_SAFE_INTEGER and number in in_javascript(number))):
        return False
    reach = max(float_step(number), spreadsheet_step(number) if by_spreadsheet else 0)
    around = {f"{column}__gte": number - reach, f"{column}__lte": min(number + reach, MAX_ID)}
    return any(
        number in in_javascript(value) or (by_spreadsheet and number in in_spreadsheet(value))
        for rows in querysets
        for value in rows.filter(**around).order_by().values_list(column, flat=True).distinct()
        if value != number
    )
