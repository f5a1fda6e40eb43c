"""The admin, for sharded models. Each page works on one database."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any
from urllib.parse import quote

from django.contrib import admin, messages
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import ValidationError
from django.db import OperationalError
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ..admin import SnowflakeAdmin
from ..core.errors import ShardMismatch, SnowflakeError
from ..orm.base import AnyField
from .fields import is_sharded, shard_in, sharded_id
from .keys import databases, shard_map
from .routers import admin_database

__all__ = ["ShardedAdmin"]

_SESSION_KEY = "django_snowflake_database"


class DatabaseFilter(admin.SimpleListFilter):
    """Shows which database the list is of. It has no choice of "All"."""

    title = _("database")
    parameter_name = "database"

    def lookups(self, request: HttpRequest, model_admin: object) -> list[tuple[str, str]]:
        self._shown = admin_database.get()
        return [(alias, alias) for alias in databases()]

    def choices(self, changelist: ChangeList) -> Any:
        for alias in databases():
            query = changelist.get_query_string({self.parameter_name: alias})
            yield {"selected": alias == self._shown, "query_string": query, "display": alias}

    def queryset(self, request: HttpRequest, queryset: QuerySet[Model]) -> QuerySet[Model]:
        return queryset


class ShardedAdmin(SnowflakeAdmin):
    """A ModelAdmin for a ShardedModel."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # A list of choices would have to read every shard.
        fields = (*self.opts.fields, *self.opts.many_to_many)
        related = [f.name for f in fields if f.related_model and is_sharded(f.related_model)]
        self.raw_id_fields = (*self.raw_id_fields, *related)  # type: ignore[misc]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Model]:
        return super().get_queryset(request).using(admin_database.get())

    def get_list_filter(self, request: HttpRequest) -> Any:
        return [DatabaseFilter, *super().get_list_filter(request)]

    def get_list_select_related(self, request: HttpRequest) -> Any:
        return self.list_select_related or ()  # The default would join to unsharded tables.

    def _details(self, obj: Model | None) -> list[str]:
        return [*super()._details(obj), *(["snowflake_shard"] if obj else [])]

    @admin.display(description=_("shard"))
    def snowflake_shard(self, obj: Model) -> str:
        if obj._state.adding:
            return self.get_empty_value_display()
        where = {"shard": shard_in(self.opts.pk, obj.pk), "database": obj._state.db}
        return gettext("%(shard)s, in the database %(database)s") % where

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        # Django's links to "all" drop every parameter, so the session remembers this one.
        alias = request.GET.get("database") or request.session.get(_SESSION_KEY)
        alias = alias if alias in databases() else databases()[0]
        if request.method == "GET" and self.has_view_or_change_permission(request):
            alias = self._database_to_search(request, alias)
        request.session[_SESSION_KEY] = alias
        with _working_on(alias):
            return super().changelist_view(request, *args, **kwargs)

    def _database_to_search(self, request: HttpRequest, shown: str) -> str:
        """Go to a database that has a match if this one has none, and name any others."""
        if not (term := request.GET.get("q", "").strip()):
            return shown
        quiet = copy(request)  # The search that follows gives its own warnings.
        quiet.GET, matching = QueryDict(), []
        for alias in databases():
            with _working_on(alias):
                try:
                    if self.get_search_results(quiet, self.get_queryset(request), term)[0].exists():
                        matching.append(alias)
                except (OperationalError, SnowflakeError):
                    message = gettext("The database %s could not be searched.") % alias
                    self.message_user(request, message, messages.WARNING)
        shown = matching[0] if matching and shown not in matching else shown
        if others := [alias for alias in matching if alias != shown]:
            self.message_user(
                request, gettext("There are also matches in: %s.") % ", ".join(others)
            )
        return shown

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        alias = _database_of(self.opts.pk, object_id)
        if (key := sharded_id(self.model)) and (not object_id or "_saveasnew" in request.POST):
            alias = _database_of(key.key_field, request.POST.get(key.key_field.name, "").strip())
        try:
            with _working_on(alias):
                response = super().changeform_view(request, object_id, *args, **kwargs)
        except ShardMismatch as error:  # From an inline, or from the project's own save_model().
            self.message_user(request, str(error), messages.ERROR)
            return HttpResponseRedirect(request.get_full_path())
        if alias and isinstance(response, HttpResponseRedirect):  # Show the row that was saved.
            request.session[_SESSION_KEY] = alias
            response["Location"] = re.sub(
                r"(?<=[?&]database=)[^&]*", quote(alias), response["Location"]
            )
        return response

    def delete_view(
        self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        with _working_on(_database_of(self.opts.pk, object_id)):
            return super().delete_view(request, object_id, *args, **kwargs)


def _database_of(field: AnyField, value: object) -> str | None:
    with suppress(ValueError, ValidationError, IndexError):
        if (shard := shard_in(field, value)) is not None:
            return shard_map()[shard]
    return None


@contextmanager
def _working_on(alias: str | None) -> Iterator[None]:
    token = admin_database.set(alias if alias in databases() else databases()[0])
    try:
        yield
    finally:
        admin_database.reset(token)
