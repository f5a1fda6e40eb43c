"""How the bits of an ID are divided between time, shard, worker and sequence."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from .errors import InvalidId, LayoutExhausted
from .text import as_integer, pasted_id

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_PARTS = ("shard", "worker", "sequence")


def to_datetime(unix_ms: int) -> datetime:
    return _UNIX_EPOCH + timedelta(milliseconds=unix_ms)


def to_unix_ms(moment: object) -> int:
    """Read an aware datetime, ISO 8601 text or Unix milliseconds, rounding down."""
    if isinstance(moment, str):
        text = moment.strip()
        moment = int(text) if text.isdecimal() else datetime.fromisoformat(text)
    if isinstance(moment, datetime):
        if moment.utcoffset() is None:
            raise ValueError(f"{moment.isoformat()} has no time zone; add one, such as +00:00")
        return (moment - _UNIX_EPOCH) // _MILLISECOND
    if (unix_ms := as_integer(moment)) is None:
        raise ValueError(f"{moment!r} is not an aware datetime, ISO 8601 text or Unix ms")
    return unix_ms


@dataclass(frozen=True, slots=True, kw_only=True)
class DecodedId:
    """The parts of an ID. A part that its layout lacks is 0."""

    id: int
    created_at: datetime
    worker_id: int
    sequence: int
    shard: int


@dataclass(frozen=True, slots=True, init=False)
class Layout:
    """An ID format. Time takes the highest bits, and `order` lists the rest, high to low."""

    epoch: int
    time_bits: int
    shard_bits: int
    worker_bits: int
    sequence_bits: int
    tick_ms: int
    order: tuple[str, ...]
    _shifts: dict[str, int] = field(init=False, repr=False, compare=False)

    def __init__(
        self,
        *,
        epoch: datetime | str | int = 1288834974657,
        time_bits: int = 41,
        shard_bits: int = 0,
        worker_bits: int = 10,
        sequence_bits: int = 12,
        tick_ms: int = 1,
        order: tuple[str, ...] = _PARTS,
    ) -> None:
        numbers = {
            "epoch": (to_unix_ms(epoch), 0),
            "time_bits": (time_bits, 1),
            "shard_bits": (shard_bits, 0),
            "worker_bits": (worker_bits, 0),
            "sequence_bits": (sequence_bits, 1),
            "tick_ms": (tick_ms, 1),
        }
        for name, (number, least) in numbers.items():
            if type(number) is not int or number < least:
                raise ValueError(f"{name} must be an integer of at least {least}, not {number!r}")
            object.__setattr__(self, name, number)

        # Parts without bits are left out, so that layouts which issue the same IDs are equal.
        present = [part for part in _PARTS if self._bits(part)]
        kept = tuple(part for part in order if part in present or part not in _PARTS)
        if sorted(kept) != sorted(present):
            raise ValueError(f"order must name each of {present} once, not {order!r}")
        shifts, used = {}, 0
        for part in ("time", *kept)[::-1]:
            shifts[part] = used
            used += self._bits(part)
        if used > 64 or shifts["time"] > 62:
            raise ValueError(f"the parts take {used} bits; an ID has 64, the first of them 0")
        object.__setattr__(self, "order", kept)
        object.__setattr__(self, "_shifts", shifts)
        if self._end > to_unix_ms(datetime(9999, 1, 1, tzinfo=UTC)):
            raise ValueError("the layout runs past the year 9998; use fewer time bits")

    @staticmethod
    def preset(name: str) -> Layout:
        """Return a well-known layout, such as "twitter" or "discord"."""
        try:
            return PRESETS[name.strip().lower()]
        except (KeyError, AttributeError):
            raise ValueError(f"{name!r} is not one of the layouts {', '.join(PRESETS)}") from None

    @property
    def ends_at(self) -> datetime:
        """The first moment for which there is no ID."""
        return to_datetime(self._end)

    def decode(self, value: int | str) -> DecodedId:
        """Split an ID into its parts, or raise InvalidId."""
        number = pasted_id(value)
        tick = number >> self._shifts["time"]
        if tick >= self._ticks:
            raise InvalidId(
                f"{number} is too large for this layout. Is it from another system?", "too_large"
            )
        return DecodedId(
            id=number,
            created_at=to_datetime(self.epoch + tick * self.tick_ms),
            worker_id=self._part("worker", number),
            sequence=self._part("sequence", number),
            shard=self._part("shard", number),
        )

    def compose(
        self,
        created_at: datetime | str | int,
        *,
        worker_id: int = 0,
        sequence: int = 0,
        shard: int = 0,
    ) -> int:
        """The inverse of decode(). It is only arithmetic: nothing makes the result unique."""
        moment = to_unix_ms(created_at)
        if not self.epoch <= moment < self._end:
            raise LayoutExhausted(
                f"This layout has IDs from {to_datetime(self.epoch):%Y-%m-%d %H:%M} until "
                f"{self.ends_at:%Y-%m-%d %H:%M} UTC, and none for Unix time {moment} ms. Check "
                "the clock and the EPOCH setting, or move to another layout."
            )
        number = (moment - self.epoch) // self.tick_ms << self._shifts["time"]
        for part, value in zip(_PARTS, (shard, worker_id, sequence), strict=True):
            if not 0 <= value < self._size(part):
                raise ValueError(f"the {part} must be 0 to {self._size(part) - 1}, not {value}")
            number |= operator.index(value) << self._shift(part)
        return number

    def min_id(self, created_at: datetime | str | int) -> int:
        """The lowest ID of the tick that holds this time."""
        return self.compose(created_at)

    def max_id(self, created_at: datetime | str | int) -> int:
        """The highest ID of the tick that holds this time."""
        return self.compose(created_at) + (1 << self._shifts["time"]) - 1

    def deconstruct(self) -> tuple[str, tuple[()], dict[str, Any]]:
        """Let migrations write the layout out, in full, so that no default can change it."""
        names = ("epoch", "time_bits", *(f"{part}_bits" for part in _PARTS), "tick_ms", "order")
        return "django_snowflake.Layout", (), {name: getattr(self, name) for name in names}

    # Names with an underscore are shared within the package and are not promised to users.

    def _bits(self, part: str) -> int:
        bits: int = getattr(self, f"{part}_bits")
        return bits

    def _size(self, part: str) -> int:
        return 1 << self._bits(part)

    def _shift(self, part: str) -> int:
        return self._shifts.get(part, 0)

    def _part(self, part: str, number: int) -> int:
        return number >> self._shift(part) & self._size(part) - 1

    def _decode_for_display(self, value: Any) -> DecodedId | None:
        """The parts of a stored value, unless showing them would make up a date."""
        try:
            decoded = self.decode(value)
        except InvalidId:
            return None
        return decoded if decoded.id >= self._counters_below else None

    @property
    def _counters_below(self) -> int:
        """A lower key is taken for a counter's, from before adoption. It holds no time."""
        return min(2**40, 3_600_000 // self.tick_ms << self._shifts["time"])

    @property
    def _ticks(self) -> int:
        return 1 << min(self.time_bits, 63 - self._shifts["time"])

    @property
    def _end(self) -> int:
        return self.epoch + self._ticks * self.tick_ms

    @property
    def _backdating_worker(self) -> int:
        """The highest worker ID, which nobody issues live IDs with."""
        return self._size("worker") - 1

    @property
    def _fingerprint(self) -> str:
        """The form in which lease tables and state files record a layout. Never change it."""
        parts = ",".join(f"{part}:{self._bits(part)}" for part in ("time", *self.order))
        return f"{parts};tick:{self.tick_ms};epoch:{self.epoch}"


def from_fingerprint(fingerprint: str) -> Layout:
    numbers = {
        name: int(number)
        for name, number in (item.split(":") for item in fingerprint.replace(";", ",").split(","))
    }
    return Layout(
        epoch=numbers["epoch"],
        time_bits=numbers["time"],
        shard_bits=numbers.get("shard", 0),
        worker_bits=numbers.get("worker", 0),
        sequence_bits=numbers["sequence"],
        tick_ms=numbers["tick"],
        order=tuple(name for name in numbers if name in _PARTS),
    )


PRESETS = {
    "twitter": Layout(),
    "discord": Layout(epoch=1420070400000, time_bits=42),
    "tsid": Layout(epoch=1577836800000, time_bits=42),
    "instagram": Layout(epoch=1314220021721, shard_bits=13, worker_bits=0, sequence_bits=10),
    "sonyflake": Layout(
        epoch=1409529600000,
        time_bits=39,
        sequence_bits=8,
        worker_bits=16,
        tick_ms=10,
        order=("sequence", "worker"),
    ),
    "mastodon": Layout(epoch=0, time_bits=48, worker_bits=0, sequence_bits=16),
    "js53": Layout(epoch=1735689600000, time_bits=38, worker_bits=7, sequence_bits=8, tick_ms=10),
    # The shard comes last, so that a process's IDs ascend whatever their shards.
    "sharded": Layout(
        epoch=1735689600000,
        time_bits=37,
        worker_bits=7,
        sequence_bits=8,
        shard_bits=11,
        tick_ms=10,
        order=("worker", "sequence", "shard"),
    ),
}


def as_layout(layout: Layout | str) -> Layout:
    return layout if isinstance(layout, Layout) else Layout.preset(layout)
