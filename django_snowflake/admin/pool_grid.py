"""Drawing any number of worker IDs as a grid of limited size."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..issuing.leases.survey import STATES
from ..issuing.leases.table import State

MAX_CELLS = 1024
CELLS_IN_ROW = 64  # As in pool.css.


class Cell(NamedTuple):
    first: int
    last: int
    state: State  # Of several, the one that comes first in STATES.
    in_use: int


def grid(pool: Sequence[int], states: Mapping[int, State]) -> list[list[Cell]]:
    """Rows of cells. `states` has the worker IDs that are not free, and only those are visited."""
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
