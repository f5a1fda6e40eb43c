"""django-import-export: IDs leave as text, since a spreadsheet keeps only 15 digits of a number."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, partial
from typing import Any

from django.db import models
from import_export import resources, widgets

from ..core.errors import InvalidId
from ..core.rounding import spreadsheet_step
from ..core.text import is_blank, pasted_id
from ..orm.fields import IdField
from ..orm.paths import field_at, id_field

__all__ = ["SnowflakeIdWidget", "SnowflakeResource"]


class SnowflakeIdWidget(widgets.Widget):
    """Writes an ID as text, and refuses one that has been rounded."""

    _column: Any = None  # The field that stores the IDs, if that is known.
    # Gives the IDs in this column of the file. It is asked late, since before_import() may
    # rename the columns.
    _listed: Callable[[], Collection[int]] = staticmethod(tuple)

    def clean(self, value: object, row: object = None, **kwargs: object) -> int | None:
        number = _read(value)
        if number is not None and self._is_rounded(number):
            raise InvalidId(
                f"{number} has only zeros after its 15th digit, so a spreadsheet has probably "
                "rounded it. Export the file again as XLSX, or open the CSV with its IDs as text.",
                "rounded",
            )
        return number

    def _is_rounded(self, number: int) -> bool:
        """Return True if the table or the rest of the file shows this number to be rounded."""
        step = _rounding_step(number)
        if not (self._column and step):
            return False
        column, near = self._column, set[int]()
        around = {f"{column.name}__range": (number - step // 2, number + step - 1)}
        for alias in column.databases(column.model):
            rows: models.QuerySet[models.Model] = models.QuerySet(column.model, using=alias)
            near.update(rows.filter(**around).values_list(column.name, flat=True))
        if number in near:
            return False
        listed = self._listed()
        if any(neighbour not in listed for neighbour in near):
            return True
        return len(listed) > 1 and all(map(_rounding_step, listed))

    def render(self, value: object, *args: object, **kwargs: object) -> str:
        return "" if value is None else str(value)


def _read(cell: object) -> int | None:
    if cell is None or (isinstance(cell, str) and is_blank(cell)):
        return None
    if isinstance(cell, float) and cell.is_integer() and cell < 10**15:
        cell = int(cell)  # Short enough for a spreadsheet to have kept it whole.
    return pasted_id(cell)


def _long_ids(dataset: Any, field: Any) -> set[int]:
    found, name = set(), field.column_name
    for cell in dataset[name] if name in (dataset.headers or ()) else ():
        with suppress(InvalidId):  # The row that has it will say so.
            found.add(_read(cell) or 0)
    return {number for number in found if number >= 10**15}


def _rounding_step(number: int) -> int:
    """Return the unit of the 15th digit if only zeros follow it, and otherwise 0."""
    step = spreadsheet_step(number)
    return step if step > 1 and number % step == 0 else 0


def _reader_for(widget: Any) -> SnowflakeIdWidget:
    reader = SnowflakeIdWidget()
    reader._column = id_field(field_at(widget.model, widget.field))
    return reader


class _ForeignKeyWidget(widgets.ForeignKeyWidget):
    def clean(self, value: object, row: object = None, **kwargs: object) -> object:
        number = _reader_for(self).clean(value)
        found = super().clean(number, row, **kwargs)
        # The base class gives the primary key, even for a relation to another column.
        return number if self.key_is_id and found is not None else found

    def render(self, value: object, *args: object, **kwargs: object) -> str:
        return str(super().render(value) or "")


class _ManyToManyWidget(widgets.ManyToManyWidget):
    def clean(self, value: object, row: object = None, **kwargs: object) -> object:
        cells = value.split(self.separator) if isinstance(value, str) else [value]
        ids = list(filter(None, map(_reader_for(self).clean, cells)))
        return super().clean(self.separator.join(map(str, ids)), row, **kwargs)


class SnowflakeResource(resources.ModelResource):
    """A ModelResource whose IDs and relations survive a trip through a spreadsheet."""

    @classmethod
    def field_from_django_field(cls, field_name: str, django_field: Any, readonly: bool) -> object:
        field = super().field_from_django_field(field_name, django_field, readonly)
        original = field.widget
        if isinstance(django_field, IdField):
            field.widget = SnowflakeIdWidget()
        elif type(original) is widgets.ManyToManyWidget:
            if id_field(field_at(original.model, original.field)):
                field.widget = _ManyToManyWidget(original.model, original.separator, original.field)
        elif type(original) is widgets.ForeignKeyWidget and not original.use_natural_foreign_keys:
            name = django_field.target_field.attname if original.key_is_id else original.field
            if id_field(field_at(original.model, name)):
                field.widget = _ForeignKeyWidget(original.model, name, key_is_id=original.key_is_id)
        return field

    def import_data(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        model = self._meta.model  # type: ignore[attr-defined]
        for field in self.fields.values():
            widget = field.widget
            if isinstance(widget, SnowflakeIdWidget):
                widget._column = id_field(field_at(model, field.attribute or ""))
                widget._listed = cache(partial(_long_ids, dataset, field))
        return super().import_data(dataset, *args, **kwargs)
