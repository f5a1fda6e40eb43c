"""The arithmetic of a layout, which the whole package shares. It is not public."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property
from random import Random

from .errors import LayoutExhausted
from .rounding import Rounding, rules_by_size
from .text import MAX_SAFE_INTEGER

PARTS = ("shard", "worker", "sequence")
UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LAST_MOMENT = (datetime(9999, 1, 1, tzinfo=UTC) - UNIX_EPOCH) // timedelta(milliseconds=1)

# The project's own random sequence is left undisturbed.
_random_bits = Random().getrandbits  # noqa: S311


class Bits:
    """Where each part of an ID is, and which ticks exist. Times are Unix ms.

    `widths` gives the number of bits of "time" and of each other part, from high to low.
    """

    def __init__(self, epoch: int, tick_ms: int, widths: Mapping[str, int]) -> None:
        self.epoch = epoch
        self.tick_ms = tick_ms
        self.size = dict.fromkeys(PARTS, 1)  # How many values each part has.
        self.shift = dict.fromkeys(PARTS, 0)
        used = 0
        for part in reversed(list(widths)):
            self.size[part], self.shift[part] = 1 << widths[part], used
            used += widths[part]
        self.time_shift = self.shift["time"]
        self.worker_shift = self.shift["worker"]
        self.sequence_step = 1 << self.shift["sequence"]
        self.ticks = 1 << min(widths["time"], 63 - self.time_shift)
        self.end = epoch + self.ticks * tick_ms
        if self.end > LAST_MOMENT:
            raise ValueError("the layout runs past the year 9998; use fewer time bits")
        self.is_exact_in_javascript = (self.ticks << self.time_shift) - 1 <= MAX_SAFE_INTEGER
        self.epoch_time = to_datetime(epoch)
        self.tick_length = timedelta(milliseconds=tick_ms)
        # The shift and the mask of each part, in the order of DecodedId.
        self.parts = [
            number
            for part in ("worker", "sequence", "shard")
            for number in (self.shift[part], self.size[part] - 1)
        ]
        self.capacity = self.size["sequence"]  # How many IDs one worker has in a tick.
        # With so few IDs a second, a bulk insert would spend much of its time waiting for ticks.
        self.is_small = self.capacity < 1000 * tick_ms
        self.spread = min(256, self.capacity // 16)  # A tick's sequence starts below this.
        self._spread_bits = max(0, self.spread.bit_length() - 1)
        # The highest worker ID is for backdating, and nobody issues live IDs with it.
        self.backdating_worker = self.size["worker"] - 1
        # A counter's values would decode to the first moments of the epoch. So keys below 2**40,
        # or in the first hour if that is less, have no time. The bound is the start of a tick.
        first_tick = max(1, min(2**40 >> self.time_shift, 3_600_000 // tick_ms))
        self.first_dated_id = first_tick << self.time_shift
        self.first_dated_at = epoch + first_tick * tick_ms
        # Lease tables and state files record a layout in this form, so it can never change.
        parts = ",".join(f"{part}:{width}" for part, width in widths.items())
        self.fingerprint = f"{parts};tick:{tick_ms};epoch:{epoch}"

    def part(self, part: str, id_: int) -> int:
        return id_ >> self.shift[part] & self.size[part] - 1

    def tick_start(self, moment: float) -> int:
        whole = int(moment)
        return whole if self.tick_ms == 1 else whole - (whole - self.epoch) % self.tick_ms

    def next_boundary(self, moment: float) -> int:
        """Return the first moment from this one on at which a tick starts."""
        whole = math.ceil(moment)
        return whole + (self.epoch - whole) % self.tick_ms

    def first_sequence(self) -> int:
        """Choose where a tick starts counting. From 0, `id % 16` would be 0 on a quiet site."""
        return _random_bits(self._spread_bits)

    @cached_property
    def roundings(self) -> list[Rounding]:
        """List the rules that keep IDs from rounding. They need the sequence in the lowest bits."""
        if self.sequence_step > 1:
            return []
        rules = rules_by_size(1 << self.time_shift, self.capacity)
        return [each for each in rules if each.start >> self.time_shift < self.ticks]

    @cached_property
    def rounding_starts(self) -> list[int]:
        return [rounding.start for rounding in self.roundings]

    def rounding_at(self, id_: int) -> Rounding | None:
        """Return the rules for IDs of this size, or None if no number has to be left out."""
        position = bisect_right(self.rounding_starts, id_)
        return self.roundings[position - 1] if position else None

    def lowest_id(self, moment: int) -> int:
        """Return the lowest ID of the tick that holds `moment`."""
        if not self.epoch <= moment < self.end:
            raise LayoutExhausted(
                f"This layout has IDs from {to_datetime(self.epoch):%Y-%m-%d %H:%M} until "
                f"{to_datetime(self.end):%Y-%m-%d %H:%M} UTC, and none for Unix time {moment} ms. "
                "Check the clock and the EPOCH setting, or move to another layout."
            )
        return (moment - self.epoch) // self.tick_ms << self.time_shift


def to_datetime(unix_ms: int) -> datetime:
    return UNIX_EPOCH + timedelta(milliseconds=unix_ms)
