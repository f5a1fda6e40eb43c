"""The read-only page that shows the pool of worker IDs, and decodes a pasted ID."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import NoReverseMatch, path, reverse
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy
from django.views.decorators.http import require_safe

from .. import conf
from ..core.bits import to_datetime
from ..core.errors import InvalidId, WorkerUnavailable
from ..core.layout import DecodedId, decode_dated, name_of, years_left
from ..forms import translated
from ..orm.columns import widest_notation
from ..workers.pool import STATES, count_states, crowding, holders, open_pool
from ..workers.table import State

Permission = Callable[[HttpRequest], bool]

TITLE = _("Worker pool")
PAGE_SIZE = 100
LABELS = {
    "active": pgettext_lazy("state of a worker ID", "active"),
    "reserved": pgettext_lazy("state of a worker ID", "reserved"),
    "shared": pgettext_lazy("state of a worker ID", "shared"),
    "draining": pgettext_lazy("state of a worker ID", "draining"),
    "expired": pgettext_lazy("state of a worker ID", "expired"),
    "free": pgettext_lazy("state of a worker ID", "free"),
}


def add_pool_page(site: admin.AdminSite, *, allow: Permission | None = None) -> None:
    """Give an admin site the page, for superusers and for the staff whom `allow` accepts."""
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
        context = site.each_context(request) | _context(request)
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


class DecodeForm(forms.Form):
    id = forms.CharField(label=_("Decode an ID"), required=False)

    def clean_id(self) -> DecodedId | None:
        text = self.cleaned_data["id"]
        if not text:
            return None
        try:
            return decode_dated(conf.get().layout, widest_notation().decode_any(text))
        except InvalidId as error:
            raise ValidationError(translated(error), code="invalid") from None


class RangeForm(forms.Form):
    """The worker IDs behind a cell of the grid."""

    first = forms.IntegerField()
    last = forms.IntegerField()


def _context(request: HttpRequest) -> dict[str, object]:
    config, form = conf.get(), DecodeForm(request.GET)
    context = {
        "title": TITLE,
        "config": config,
        "layout_name": name_of(config.layout),
        "years_left": years_left(config.layout),
        "form": form,
        "decoded": form.cleaned_data["id"] if form.is_valid() else None,
    }
    try:
        return context | _pool_context(request, config)
    except WorkerUnavailable as error:
        return context | {"failure": str(error)}


def _pool_context(request: HttpRequest, config: conf.Config) -> dict[str, object]:
    with open_pool(config) as table_pool:
        table_pool.table.check_layout(config.layout)
        now, rows = table_pool.now(), table_pool.table.rows()
    crowded = crowding(config, rows, now)
    pool, chosen = config.lease_pool, RangeForm(request.GET)
    if chosen.is_valid():
        first, last = chosen.cleaned_data["first"], chosen.cleaned_data["last"]
        pool = pool[bisect_left(pool, first) : bisect_right(pool, last)]
        rows = {worker_id: row for worker_id, row in rows.items() if first <= worker_id <= last}
    held = [holder for holder in holders(rows.values(), now) if holder.state != "free"]
    paginator = Paginator(held, PAGE_SIZE)
    page = paginator.get_page(request.GET.get("p"))
    cells = grid(pool, {holder.worker_id: holder.state for holder in held})
    return {
        "now": to_datetime(now),
        "crowded": crowded,
        "chosen": chosen.cleaned_data if chosen.is_valid() else None,
        "counts": [(state, LABELS[state], n) for state, n in count_states(pool, held).items()],
        "grid": [[(cell, LABELS[cell.state]) for cell in row] for row in cells],
        "cell_size": pool.index(cells[0][0].last) + 1 if cells else 0,
        "page": page,
        "page_numbers": list(paginator.get_elided_page_range(page.number)),
        "holders": [(holder, LABELS[holder.state]) for holder in page],
    }


MAX_CELLS = 1024
CELLS_IN_ROW = 64  # As in pool.css.


class Cell(NamedTuple):
    first: int
    last: int
    state: State  # Of several, the one that comes first in STATES.
    in_use: int


def grid(pool: Sequence[int], states: Mapping[int, State]) -> list[list[Cell]]:
    """Arrange the pool in rows of cells. `states` has the worker IDs that are not free."""
    size = math.ceil(len(pool) / MAX_CELLS) or 1
    groups = [pool[start : start + size] for start in range(0, len(pool), size)]
    found: list[list[State]] = [[] for _ in groups]
    for worker_id, state in states.items():
        if worker_id in pool:
            found[pool.index(worker_id) // size].append(state)
    cells = [
        Cell(group[0], group[-1], min(used, key=STATES.index, default="free"), len(used))
        for group, used in zip(groups, found, strict=True)
    ]
    return [cells[start : start + CELLS_IN_ROW] for start in range(0, len(cells), CELLS_IN_ROW)]
