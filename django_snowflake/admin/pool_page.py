"""The read-only page that shows the pool of worker IDs, and decodes a pasted ID."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import NoReverseMatch, path, reverse
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_safe

Permission = Callable[[HttpRequest], bool]

TITLE = _("Worker pool")


def add_pool_page(site: admin.AdminSite, *, allow: Permission | None = None) -> None:
    """Give an admin site the page, for superusers and for the staff whom `allow` accepts."""
    from .pool_context import page_context  # Only a project that has the page loads it.

    # The lease table is no model, so the page cannot be registered as a model's is.
    get_urls, get_app_list = site.get_urls, site.get_app_list

    def may_view(request: HttpRequest) -> bool:
        is_superuser = getattr(request.user, "is_superuser", False)
        return site.has_permission(request) and bool(is_superuser or (allow and allow(request)))

    @require_safe
    def view(request: HttpRequest) -> HttpResponse:
        if not may_view(request):
            raise PermissionDenied
        request.current_app = site.name
        context = site.each_context(request) | {"title": TITLE} | page_context(request)
        return TemplateResponse(request, "admin/django_snowflake/pool.html", context)

    def app_list(request: HttpRequest, app_label: str | None = None) -> list[Any]:
        # A project's own site may override the method without this argument.
        listed = get_app_list(request, app_label) if app_label else get_app_list(request)
        if may_view(request) and not app_label:
            with suppress(NoReverseMatch):  # As for a model that is registered too late.
                return [*listed, _index_entry(reverse(f"admin:{page.name}", current_app=site.name))]
        return listed

    page = path("django_snowflake/pool/", site.admin_view(view), name="django_snowflake_pool")
    site.get_urls = lambda: [page, *get_urls()]  # type: ignore[method-assign]
    site.get_app_list = app_list  # type: ignore[method-assign]


def _index_entry(url: str) -> dict[str, object]:
    perms = {"add": False, "change": False, "delete": False, "view": True}
    link = {"admin_url": url, "add_url": None, "view_only": True, "perms": perms}
    return {
        "name": _("Snowflake IDs"),
        "app_label": "django_snowflake",
        "app_url": url,
        "has_module_perms": True,
        "models": [{"name": TITLE, "object_name": "Pool", "model": None, **link}],
    }
