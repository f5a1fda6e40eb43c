"""The admin, for sharded models. Each page works on one database."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any
from urllib.parse import urlencode, urlsplit

from django.contrib import admin, messages
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import OperationalError, connections
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ..admin import SnowflakeAdmin
from ..core.errors import ShardMismatch, SnowflakeError
from ..orm.fields import AnyField
from .keys import databases, is_sharded, shard_in, shard_map, sharded_id
from .routers import admin_database, set_to

__all__ = ["ShardedAdmin"]

logger = logging.getLogger("django_snowflake")

_SESSION_KEY = "django_snowflake_database"
_LINK_TO_ALL = re.compile(rb'(<span class="small quiet">[^<]*<a href="\?)([^"]*")')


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


class _InOneDatabase(ChangeList):
    """The database in the URL is no lookup, also if a subclass has left out DatabaseFilter."""

    def get_filters_params(self, params: Any = None) -> Any:
        found = super().get_filters_params(params)
        return {name: value for name, value in found.items() if name != "database"}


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

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return type("ChangeList", (_InOneDatabase, super().get_changelist(request, **kwargs)), {})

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
        if not self.has_view_or_change_permission(request):
            raise PermissionDenied
        named, aliases = request.GET.get("database"), databases()
        if named is None and len(aliases) == 1:
            named = aliases[0]
        # Links from other pages name no database, so the session suggests where they lead.
        # It is shared by every tab, so a page never acts on anything but its own URL.
        alias = next(
            a for a in (named, request.session.get(_SESSION_KEY), *aliases) if a in aliases
        )
        if request.method not in ("GET", "HEAD"):
            if alias != named:
                message = gettext(
                    "Nothing was changed, since the page named no database. Try again."
                )
                self.message_user(request, message, messages.ERROR)
        else:
            alias = self._database_to_search(request, alias, quietly=alias != named)
        if alias != named:
            return HttpResponseRedirect(_in_database(request.get_full_path(), alias))
        response = self._view_of(alias, super().changelist_view, request, *args, **kwargs)
        if response.status_code == 200:
            request.session[_SESSION_KEY] = alias
        if isinstance(response, TemplateResponse):
            response.add_post_render_callback(partial(_keep_links_in, alias))
        return response

    def _view_of(
        self,
        alias: str | None,
        view: Callable[..., HttpResponse],
        request: HttpRequest,
        *args: Any,
        **kwargs: Any,
    ) -> HttpResponse:
        """Run a view on one database, and name that database on the page."""
        is_known, alias = bool(alias), alias or databases()[0]
        try:
            with set_to(admin_database, alias):
                response = view(request, *args, **kwargs)
        except OperationalError:
            if connections[alias].connection and connections[alias].is_usable():
                raise
            logger.exception("The admin could not reach the database %r.", alias)
            return self._unreachable(request, alias)
        if is_known and isinstance(response, TemplateResponse) and response.context_data:
            named = gettext("In the database %s") % alias
            response.context_data["subtitle"] = response.context_data.get("subtitle") or named
        return response

    def _unreachable(self, request: HttpRequest, alias: str) -> HttpResponse:
        name = f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist"
        url = reverse(name, current_app=self.admin_site.name)
        links = [(_in_database(url, each), each) for each in databases()]
        context = self.admin_site.each_context(request) | {
            "title": gettext("The database %s cannot be reached") % alias,
            "content": format_html_join(" ", '<a class="button" href="{}">{}</a>', links),
        }
        return TemplateResponse(request, "admin/base_site.html", context, status=503)

    def _database_to_search(self, request: HttpRequest, shown: str, *, quietly: bool) -> str:
        """Choose a database that has a match if this one has none, and name any others."""
        term = request.GET.get("q", "").strip()
        if not term:
            return shown
        quiet = copy(request)  # The search that follows gives its own warnings.
        quiet.GET, matching, notes = QueryDict(), [], []
        for alias in databases():
            with set_to(admin_database, alias):
                try:
                    if self.get_search_results(quiet, self.get_queryset(request), term)[0].exists():
                        matching.append(alias)
                except (OperationalError, SnowflakeError):
                    message = gettext("The database %s could not be searched.") % alias
                    notes.append((message, messages.WARNING))
        if matching and shown not in matching:
            if not quietly:
                self.message_user(request, gettext("There is no match in: %s.") % shown)
            return matching[0]
        if others := ", ".join(alias for alias in matching if alias != shown):
            notes.append((gettext("There are also matches in: %s.") % others, messages.INFO))
        for note in () if quietly else notes:  # The page that it leads to will say them.
            self.message_user(request, *note)
        return shown

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        alias = _database_of(self.opts.pk, object_id)
        if (key := sharded_id(self.model)) and (not object_id or "_saveasnew" in request.POST):
            alias = _database_of(key.key_field, request.POST.get(key.key_field.name, "").strip())
        try:
            view = super().changeform_view
            response = self._view_of(alias, view, request, object_id, *args, **kwargs)
        except ShardMismatch as error:  # From an inline, or from the project's own save_model().
            self.message_user(request, str(error), messages.ERROR)
            return HttpResponseRedirect(request.get_full_path())
        if alias and isinstance(response, HttpResponseRedirect):  # Show the row that was saved.
            request.session[_SESSION_KEY] = alias
            address = urlsplit(response["Location"])
            if QueryDict(address.query).get("database", alias) != alias:
                # The other list's search would lead straight back to it.
                response["Location"] = _in_database(address.path, alias)
        return response

    def delete_view(
        self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        alias = _database_of(self.opts.pk, object_id)
        return self._view_of(alias, super().delete_view, request, object_id, *args, **kwargs)


def _in_database(url: str, alias: str) -> str:
    path, _mark, query = url.partition("?")
    parameters = QueryDict(query, mutable=True)
    parameters["database"] = alias
    return f"{path}?{parameters.urlencode()}"


def _keep_links_in(alias: str, response: HttpResponse) -> None:
    """Add the database to the "(137 total)" link, from which Django drops every parameter."""
    database = urlencode({"database": alias}).encode()
    response.content = _LINK_TO_ALL.sub(
        lambda link: link[1] + database + (b"&amp;" if len(link[2]) > 1 else b"") + link[2],
        response.content,
    )


def _database_of(field: AnyField, value: object) -> str | None:
    with suppress(ValueError, ValidationError, IndexError):
        if (shard := shard_in(field, value)) is not None:
            return shard_map()[shard]
    return None
