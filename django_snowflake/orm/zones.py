"""A time zone's offsets as SQL, since MySQL's own tables of them are often not loaded."""

from bisect import bisect_left
from datetime import timedelta
from functools import cache
from zoneinfo import ZoneInfo

from ..core.bits import Bits, to_datetime

DAY_MS = 86_400_000
LAST_MS = 7_258_118_400_000  # The year 2200. Later times keep the offset that it begins with.


@cache
def _changes(zone: str, start: int, end: int) -> tuple[list[int], list[int]]:
    """The Unix ms at which the offset changes, and the offsets in ms before, between and after."""
    info = ZoneInfo(zone)

    def offset(moment: int) -> int:
        local = to_datetime(moment).astimezone(info)
        return (local.utcoffset() or timedelta()) // timedelta(milliseconds=1)

    moments, offsets = [], [offset(start)]
    for day in range(start, end, DAY_MS):
        if (after := offset(day + DAY_MS)) != offsets[-1]:
            within = range(day, day + DAY_MS + 1)
            moments.append(within[bisect_left(within, True, key=lambda t: offset(t) == after)])
            offsets.append(after)
    return moments, offsets


def mysql_offset(zone: str, ms: str, bits: Bits, *, local: bool) -> str:
    """SQL for the zone's offset at the time `ms`, which is by the wall clock if `local`."""
    moments, offsets = _changes(zone, bits.epoch - DAY_MS, min(bits.end, LAST_MS))
    if local:  # An hour that comes twice is read as its first time.
        moments = [t + max(offsets[n : n + 2]) for n, t in enumerate(moments)]
    # INTERVAL() counts the bounds that are at most its first argument. It needs at least one.
    bounds = ", ".join(map(str, [-DAY_MS * 10**6, *moments]))
    return f"CAST(ELT(INTERVAL({ms}, {bounds}), {', '.join(map(str, offsets))}) AS SIGNED)"
