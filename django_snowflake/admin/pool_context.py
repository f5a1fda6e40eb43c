"""What the page of the pool shows."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from django import forms
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from .. import conf
from ..core.bits import to_datetime
from ..core.errors import InvalidId, WorkerUnavailable
from ..core.layout import DecodedId, decode_dated, name_of, years_left
from ..forms import translated
from ..orm.columns import widest_notation
from ..workers.pool import STATES, count_states, crowding, holders, open_pool
from ..workers.table import State

PAGE_SIZE = 100
LABELS = {
    "active": pgettext_lazy("state of a worker ID", "active"),
    "reserved": pgettext_lazy("state of a worker ID", "reserved"),
    "shared": pgettext_lazy("state of a worker ID", "shared"),
    "draining": pgettext_lazy("state of a worker ID", "draining"),
    "expired": pgettext_lazy("state of a worker ID", "expired"),
    "free": pgettext_lazy("state of a worker ID", "free"),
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


def page_context(request: HttpRequest) -> dict[str, object]:
    config, form = conf.get(), DecodeForm(request.GET)
    context = {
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
