"""The admin classes, which show IDs exactly and search by them."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django.contrib import admin, messages
from django.contrib.admin.utils import flatten_fieldsets
from django.db import models
from django.http import HttpRequest
from django.utils import formats, timezone
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from ..core.errors import InvalidId
from ..core.layout import DecodedId, decode_for_display
from ..core.text import FEWEST_DIGITS
from ..fields import snowflake_key
from ..forms import may_be_rounded, translated
from ..orm.columns import DIGITS, IdColumn, id_column
from ..orm.fields import IdField
from ..orm.paths import id_field
from .filters import SnowflakeTimeFilter
from .utils import exact, id_search, is_by_id

if TYPE_CHECKING:
    from django.contrib.admin.options import BaseModelAdmin

    _Base = BaseModelAdmin[Any]
    _ModelAdmin = admin.ModelAdmin[Any]
else:
    _Base = _ModelAdmin = object

_PARTS = ("snowflake_created_at", "snowflake_worker_id", "snowflake_sequence")


class SnowflakeInlineMixin(_Base):
    """Shows read-only IDs exactly, and offers their parts as read-only fields."""

    model: type[models.Model]

    def _decoded(self, obj: models.Model) -> DecodedId | None:
        field = snowflake_key(self.model)
        if field is None or obj._state.adding:
            return None
        return decode_for_display(field.layout, obj.pk)

    def _show(self, obj: models.Model, part: Callable[[DecodedId], object]) -> str:
        decoded = self._decoded(obj)
        return str(part(decoded)) if decoded else self.get_empty_value_display()

    @admin.display(description=pgettext_lazy("part of an ID", "created"), ordering="pk")
    def snowflake_created_at(self, obj: models.Model) -> str:
        return self._show(obj, lambda decoded: _local(decoded.created_at))

    @admin.display(description=pgettext_lazy("part of an ID", "worker"))
    def snowflake_worker_id(self, obj: models.Model) -> str:
        return self._show(obj, lambda decoded: decoded.worker_id)

    @admin.display(description=pgettext_lazy("part of an ID", "sequence"))
    def snowflake_sequence(self, obj: models.Model) -> str:
        return self._show(obj, lambda decoded: decoded.sequence)

    def get_readonly_fields(self, request: HttpRequest, obj: models.Model | None = None) -> Any:
        names = list(super().get_readonly_fields(request, obj))
        # The original names stay in the list, since Django keeps fields out of the form by name.
        return list(dict.fromkeys([*names, *exact(self, names)]))

    def get_fieldsets(self, request: HttpRequest, obj: models.Model | None = None) -> Any:
        fieldsets = super().get_fieldsets(request, obj)
        readonly = self.get_readonly_fields(request, obj)
        viewing = obj is not None and not self.has_change_permission(request, obj)
        if isinstance(self, admin.options.InlineModelAdmin) and self.has_add_permission(
            request, obj
        ):
            viewing = False  # The blank rows for adding need the editable fields.
        editable = [
            name for name in flatten_fieldsets(fieldsets) if not viewing and name not in readonly
        ]
        result = []
        for title, options in fieldsets:
            lines = exact(self, options["fields"], keep=editable)
            unique = [line for index, line in enumerate(lines) if line not in lines[:index]]
            result.append((title, {**options, "fields": unique}))
        return result


class SnowflakeAdminMixin(SnowflakeInlineMixin, _ModelAdmin):
    """Adds the creation time to the list and the change page, and search by ID."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.search_fields and id_field(self.opts.pk):
            self.search_fields = ("pk",)  # type: ignore[misc]  # Autocomplete insists on some.

    def get_list_display(self, request: HttpRequest) -> Any:
        names = list(super().get_list_display(request))
        if snowflake_key(self.model) and "snowflake_created_at" not in names:
            names.append("snowflake_created_at")
        return exact(self, names, keep=self.list_editable)

    def get_list_display_links(self, request: HttpRequest, list_display: Any) -> Any:
        return exact(self, super().get_list_display_links(request, list_display))

    def get_sortable_by(self, request: HttpRequest) -> Any:
        return exact(self, list(super().get_sortable_by(request)), keep=self.list_editable)

    def get_list_filter(self, request: HttpRequest) -> Any:
        filters = list(super().get_list_filter(request))
        if snowflake_key(self.model) and SnowflakeTimeFilter not in filters:
            filters.append(SnowflakeTimeFilter)
        return filters

    def _details(self, obj: models.Model | None) -> list[str]:
        if obj is None:
            return []
        field = id_field(self.opts.pk)
        in_form = field and field.editable and not isinstance(field, models.AutoField)
        key = [field.name] if field and field in self.opts.fields and not in_form else []
        others = [other.name for other in self._other_ids() if not other.editable]
        return [*key, *others, *(_PARTS if snowflake_key(self.model) else ())]

    def _other_ids(self) -> list[Any]:
        """Return the fields that name a row as its key does, such as an order's number."""
        fields = (field for field in self.opts.fields if isinstance(field, IdField))
        numbers = [f for f in fields if f.auto and f.unique and not f.primary_key]
        key = id_column(self.model, "pk")
        return [*numbers, self.opts.get_field(key.text_name)] if key and key.text_name else numbers

    def get_readonly_fields(self, request: HttpRequest, obj: models.Model | None = None) -> Any:
        details = self._details(obj)
        names = super().get_readonly_fields(request, obj)
        return list(dict.fromkeys([*names, *details, *exact(self, details)]))

    def get_fieldsets(self, request: HttpRequest, obj: models.Model | None = None) -> Any:
        fieldsets = super().get_fieldsets(request, obj)
        shown = flatten_fieldsets(fieldsets)
        if missing := [name for name in exact(self, self._details(obj)) if name not in shown]:
            fieldsets.append((_("ID"), {"fields": missing}))
        return fieldsets

    def get_search_fields(self, request: HttpRequest) -> list[str]:
        names = [id_search(self.model, name) or name for name in super().get_search_fields(request)]
        ids = ["pk", *(field.name for field in self._other_ids())]
        names += filter(None, (id_search(self.model, name) for name in ids))
        return list(dict.fromkeys(names))

    def get_search_results(
        self, request: HttpRequest, queryset: models.QuerySet[models.Model], search_term: str
    ) -> tuple[models.QuerySet[models.Model], bool]:
        rows, may_have_duplicates = super().get_search_results(request, queryset, search_term)
        found = self._ids_in(request, search_term)
        if rounded := ", ".join(id_ for id_ in found if self._may_be_rounded(request, id_)):
            if "term" in request.GET:  # Autocomplete cannot show a warning, so it offers no row.
                return rows.none(), False
            message = _(
                "JavaScript or a spreadsheet rounds the ID of another row to %(numbers)s. If it "
                "came through either, copy the ID again from its source, as text."
            )
            self._warn(request, message % {"numbers": rounded})
        # Django splits the text at its spaces and wants every part to match, so ask again.
        ids = ",".join(found)
        lookups = [(name, ids) for name in self.get_search_fields(request) if is_by_id(name)]
        if lookups and ids and ids != search_term:
            rows |= queryset.filter(models.Q(*lookups, _connector=models.Q.OR))
        return rows, may_have_duplicates

    def _ids_in(self, request: HttpRequest, search_term: str) -> list[str]:
        """Return the long IDs in a search, and tell the user of anything that is wrong with it."""
        fields = self.get_search_fields(request)
        publics = [column.notation for column in self._searched_ids(request) if column.is_public]
        try:
            found = (id_ for notation in publics for id_ in notation.find(search_term))
            ids = list(dict.fromkeys(found)) or DIGITS.find(search_term)
        except InvalidId as error:
            if all(map(is_by_id, fields)):
                error.code = "public" if publics and error.code == "malformed" else error.code
                self._warn(request, f"{_('Only IDs are searched here.')} {translated(error)}")
            elif error.code == "rounded" and re.search(r"[0-9]{13}|[0-9][eE]", search_term):
                self._warn(request, translated(error))
            return []
        if len(ids) > 1:
            self._warn(request, _("These are several IDs, so each of them was searched for."))
        return [id_ for id_ in ids if len(id_) >= FEWEST_DIGITS]

    def _searched_ids(self, request: HttpRequest) -> list[IdColumn]:
        names = filter(is_by_id, self.get_search_fields(request))
        return [c for name in names if (c := id_column(self.model, name.rpartition("__")[0]))]

    def _may_be_rounded(self, request: HttpRequest, id_: str) -> bool:
        return id_.isdigit() and any(
            may_be_rounded(
                int(id_), [self.get_queryset(request)], column.lookup, by_spreadsheet=True
            )
            for column in self._searched_ids(request)
            if column.gives == "key"
        )

    def _warn(self, request: HttpRequest, message: Any) -> None:
        if request.GET.get("q", "").strip():  # Autocomplete has no page to show a message on.
            self.message_user(request, message, messages.WARNING, fail_silently=True)


class SnowflakeAdmin(SnowflakeAdminMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    """A ModelAdmin for a model with a snowflake key."""


def _local(moment: datetime) -> str:
    local = moment.astimezone(timezone.get_current_timezone())
    return format_html(
        '<span class="nowrap">{}</span>', formats.date_format(local, "DATETIME_FORMAT")
    )
