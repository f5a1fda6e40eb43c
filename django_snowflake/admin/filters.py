from __future__ import annotations

from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.contrib.admin.views.main import ChangeList
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from ..orm.columns import id_column

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise


def _day(label: StrOrPromise) -> forms.DateField:
    widget = forms.DateInput({"type": "date"})
    return forms.DateField(label=label, required=False, widget=widget)


class _Dates(forms.Form):
    id_created_from = _day(pgettext_lazy("date range", "From"))
    id_created_to = _day(pgettext_lazy("date range", "To"))

    def clean(self) -> None:
        first, last = (self.cleaned_data.get(name) for name in self.fields)
        if first and last and first > last:
            self.add_error("id_created_to", _("This is before the From date, so nothing matches."))


class SnowflakeTimeFilter(admin.SimpleListFilter):
    """Filters by the time inside the primary key, as a range of IDs."""

    title = _("creation time")
    parameter_name = "id_created"
    template = "admin/django_snowflake/time_filter.html"

    def __init__(
        self,
        request: HttpRequest,
        params: dict[str, list[str]],
        model: type[Model],
        model_admin: admin.ModelAdmin[Model],
    ) -> None:
        super().__init__(request, params, model, model_admin)
        column = id_column(model, "pk")
        self._day = f"{column.lookup if column else 'pk'}__created_at__date"
        dates = {name: params.pop(name)[-1] for name in _Dates.base_fields if name in params}
        self.used_parameters.update(dates)
        self.form = _Dates(dates)
        dropped = (*self.expected_parameters(), "p")
        self.other_parameters = [
            (name, value)
            for name, values in request.GET.lists()
            for value in values
            if name not in dropped
        ]

    def expected_parameters(self) -> list[str | None]:
        return [self.parameter_name, *_Dates.base_fields]

    def lookups(self, request: HttpRequest, model_admin: object) -> list[tuple[str, StrOrPromise]]:
        return [
            ("today", _("Today")),
            ("week", _("Past 7 days")),
            ("month", _("This month")),
            ("year", _("This year")),
        ]

    def choices(self, changelist: ChangeList) -> Any:
        dated = any(self.form.data.values())
        values = [None, *(value for value, _title in self.lookup_choices)]
        for value, choice in zip(values, super().choices(changelist), strict=True):
            query = changelist.get_query_string(
                {self.parameter_name: value}, list(_Dates.base_fields)
            )
            yield {**choice, "query_string": query, "selected": self.value() == value and not dated}

    def queryset(self, request: HttpRequest, queryset: QuerySet[Model]) -> QuerySet[Model]:
        if period := self.value():
            first, last = self._period(period)
        elif self.form.is_valid():
            first, last = self.form.cleaned_data.values()
        else:
            return queryset.none()  # The form says what is wrong.
        bounds = {f"{self._day}__gte": first, f"{self._day}__lte": last}
        return queryset.filter(**{lookup: day for lookup, day in bounds.items() if day})

    @staticmethod
    def _period(name: str) -> tuple[date, date]:
        today = timezone.localdate() if settings.USE_TZ else timezone.now().date()
        starts = {
            "today": today,
            "week": today - timedelta(days=7),  # As in Django's own date filter.
            "month": today.replace(day=1),
            "year": today.replace(month=1, day=1),
        }
        if name not in starts:
            raise admin.options.IncorrectLookupParameters(name)
        return starts[name], today
