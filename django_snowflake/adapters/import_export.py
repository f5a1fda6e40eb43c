"""django-import-export: IDs leave as text, since a spreadsheet keeps only 15 digits of a number."""

from import_export import resources, widgets

from ..core.text import is_blank, pasted_id
from ..orm.base import AnyField, IdField
from ..orm.paths import id_field

__all__ = ["SnowflakeIdWidget", "SnowflakeResource"]


class SnowflakeIdWidget(widgets.Widget):
    """Writes an ID as text, and refuses one that has been rounded."""

    def clean(self, value: object, row: object = None, **kwargs: object) -> int | None:
        if value is None or (isinstance(value, str) and is_blank(value)):
            return None
        if isinstance(value, float) and value.is_integer() and value < 10**15:
            value = int(value)  # Short enough for a spreadsheet to have kept it whole.
        return pasted_id(value)

    def render(self, value: object, *args: object, **kwargs: object) -> str:
        return "" if value is None else str(value)


class _ForeignKeyWidget(widgets.ForeignKeyWidget):
    def clean(self, value: object, row: object = None, **kwargs: object) -> object:
        return super().clean(SnowflakeIdWidget().clean(value), row, **kwargs)

    def render(self, value: object, *args: object, **kwargs: object) -> str:
        return str(super().render(value) or "")


class _ManyToManyWidget(widgets.ManyToManyWidget):
    def clean(self, value: object, row: object = None, **kwargs: object) -> object:
        cells = value.split(self.separator) if isinstance(value, str) else [value]
        ids = filter(None, map(SnowflakeIdWidget().clean, cells))
        return super().clean(self.separator.join(map(str, ids)), row, **kwargs)


class SnowflakeResource(resources.ModelResource):
    """A ModelResource whose IDs and relations survive a trip through a spreadsheet."""

    @classmethod
    def field_from_django_field(
        cls, field_name: str, django_field: AnyField, readonly: bool
    ) -> object:
        field = super().field_from_django_field(field_name, django_field, readonly)
        stock = field.widget
        if isinstance(django_field, IdField):
            field.widget = SnowflakeIdWidget()
        elif type(stock) is widgets.ManyToManyWidget and _by_id(stock):
            field.widget = _ManyToManyWidget(stock.model, stock.separator)
        elif type(stock) is widgets.ForeignKeyWidget and _by_id(stock):
            field.widget = _ForeignKeyWidget(stock.model, key_is_id=stock.key_is_id)
        return field


def _by_id(widget: widgets.ForeignKeyWidget | widgets.ManyToManyWidget) -> bool:
    key = widget.model._meta.pk
    natural = getattr(widget, "use_natural_foreign_keys", False)
    return bool(id_field(key)) and not natural and widget.field in ("pk", key.name)
