"""How the bits of an ID are divided between time, shard, worker and sequence."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from .bits import PARTS, UNIX_EPOCH, Bits, to_datetime
from .errors import InvalidId
from .text import MAX_ID, as_integer, pasted_id

_MILLISECOND = timedelta(milliseconds=1)


def to_unix_ms(moment: object) -> int:
    """Read an aware datetime, ISO 8601 text or Unix milliseconds, rounding down."""
    if isinstance(moment, str):
        text = moment.strip()
        moment = int(text) if text.isdecimal() else datetime.fromisoformat(text)
    if isinstance(moment, datetime):
        if moment.utcoffset() is None:
            raise ValueError(f"{moment.isoformat()} has no time zone; add one, such as +00:00")
        return (moment - UNIX_EPOCH) // _MILLISECOND
    unix_ms = as_integer(moment)
    if unix_ms is None:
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


class _Unfrozen:
    """The twin of DecodedId that decode() fills in."""

    __slots__ = DecodedId.__slots__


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
    _bits: Bits = field(init=False, repr=False, compare=False)

    def __init__(
        self,
        *,
        epoch: datetime | str | int = 1288834974657,
        time_bits: int = 41,
        shard_bits: int = 0,
        worker_bits: int = 10,
        sequence_bits: int = 12,
        tick_ms: int = 1,
        order: tuple[str, ...] = PARTS,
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
        present = [part for part in PARTS if numbers[f"{part}_bits"][0]]
        kept = tuple(part for part in order if part in present or part not in PARTS)
        if sorted(kept) != sorted(present):
            raise ValueError(f"order must name each of {present} once, not {order!r}")
        widths = {part: numbers[f"{part}_bits"][0] for part in ("time", *kept)}
        if (used := sum(widths.values())) > 64 or used - time_bits > 62:
            raise ValueError(f"the parts take {used} bits; an ID has 64, the first of them 0")
        object.__setattr__(self, "order", kept)
        object.__setattr__(self, "_bits", Bits(self.epoch, tick_ms, widths))

    @staticmethod
    def preset(name: str) -> Layout:
        """Return a well-known layout, such as "twitter" or "discord"."""
        try:
            return PRESETS[name.strip().lower()]
        except (KeyError, AttributeError):
            raise ValueError(f"{name!r} is not one of the layouts {', '.join(PRESETS)}") from None

    @property
    def ends_at(self) -> datetime:
        """Return the first moment for which there is no ID."""
        return to_datetime(self._bits.end)

    def decode(self, value: int | str) -> DecodedId:
        """Split an ID into its parts, or raise InvalidId."""
        bits = self._bits
        number = value if type(value) is int and 0 <= value <= MAX_ID else pasted_id(value)
        tick = number >> bits.time_shift
        if tick >= bits.ticks:
            raise InvalidId(
                f"{number} is too large for this layout. Is it from another system?", "too_large"
            )
        worker_shift, worker_mask, sequence_shift, sequence_mask, shard_shift, shard_mask = (
            bits.parts
        )
        # A frozen class is slow to build, so this fills in a twin and then changes its class.
        decoded: Any = _Unfrozen()
        decoded.id = number
        decoded.created_at = bits.epoch_time + bits.tick_length * tick
        decoded.worker_id = number >> worker_shift & worker_mask
        decoded.sequence = number >> sequence_shift & sequence_mask
        decoded.shard = number >> shard_shift & shard_mask
        decoded.__class__ = DecodedId
        return decoded  # type: ignore[no-any-return]

    def compose(
        self,
        created_at: datetime | str | int,
        *,
        worker_id: int = 0,
        sequence: int = 0,
        shard: int = 0,
    ) -> int:
        """Do the inverse of decode(). It is only arithmetic: nothing makes the result unique."""
        bits = self._bits
        number = bits.lowest_id(to_unix_ms(created_at))
        for part, value in zip(PARTS, (shard, worker_id, sequence), strict=True):
            if not 0 <= value < bits.size[part]:
                raise ValueError(f"the {part} must be 0 to {bits.size[part] - 1}, not {value}")
            number |= operator.index(value) << bits.shift[part]
        return number

    def min_id(self, created_at: datetime | str | int) -> int:
        """Return the lowest ID of the tick that holds this time."""
        return self.compose(created_at)

    def max_id(self, created_at: datetime | str | int) -> int:
        """Return the highest ID of the tick that holds this time."""
        return self.compose(created_at) + (1 << self._bits.time_shift) - 1

    def deconstruct(self) -> tuple[str, tuple[()], dict[str, object]]:
        """Let migrations write the layout out, in full, so that no default can change it."""
        names = ("epoch", "time_bits", *(f"{part}_bits" for part in PARTS), "tick_ms", "order")
        return "django_snowflake.Layout", (), {name: getattr(self, name) for name in names}


def bits_of(layout: Layout) -> Bits:
    return layout._bits


def decode_for_display(layout: Layout, value: object) -> DecodedId | None:
    """Decode a stored value. Return None if it is no ID, or holds no time."""
    try:
        decoded = layout.decode(pasted_id(value))
    except InvalidId:
        return None
    return decoded if decoded.id >= layout._bits.first_dated_id else None


def decode_dated(layout: Layout, number: int) -> DecodedId:
    """Decode an ID for somebody who has asked for its time, which a counter's value lacks."""
    if number < layout._bits.first_dated_id:
        raise InvalidId(f"{number} comes from a counter, and holds no time.", "timeless")
    return layout.decode(number)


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
        order=tuple(name for name in numbers if name in PARTS),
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


def name_of(layout: Layout) -> str:
    names = (name for name, preset in PRESETS.items() if preset == layout)
    return next(names, layout._bits.fingerprint)


def years_left(layout: Layout) -> float:
    return round((layout.ends_at - datetime.now(UTC)) / timedelta(days=365.25), 1)
