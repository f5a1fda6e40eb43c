"""A clock that follows another one without ever stepping back. Times are Unix ms."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

SLEW = 0.05  # A clock that is ahead runs this much slower until it is right.

# Before Python 3.13, time.monotonic() moves in steps of 15.6 ms on Windows.
_is_fine = time.get_clock_info("monotonic").resolution < 1e-4
MONOTONIC = time.monotonic if _is_fine else time.perf_counter


@dataclass(frozen=True, slots=True)
class Host:
    """This machine's clocks, in seconds. Tests put fakes here."""

    monotonic: Callable[[], float] = MONOTONIC
    wall: Callable[[], float] = time.time


@dataclass(frozen=True, slots=True)
class Sample:
    """One reading of a remote clock: it is the monotonic clock plus `offset`, within `error`."""

    offset: float
    delay: float
    reading: float = 0.0  # What the remote clock showed.

    @classmethod
    def take(cls, read_remote: Callable[[], float], monotonic: Callable[[], float]) -> Sample:
        sent = monotonic() * 1000
        remote = read_remote()
        received = monotonic() * 1000
        # As in NTP, the reading is placed in the middle of the round trip.
        return cls(remote - (sent + received) / 2, received - sent, remote)

    @property
    def error(self) -> float:
        return self.delay / 2 + 0.5  # Some clocks count whole milliseconds.

    def at(self, monotonic: float) -> float:
        return monotonic * 1000 + self.offset

    def updated(self, newer: Sample) -> Sample:
        """Keep the reading with the shorter round trip, unless the clock has moved since."""
        if newer.error <= self.error:
            return newer
        moved = newer.offset - self.offset
        if abs(moved) <= newer.error + self.error:
            return self
        # A slow reading may be off by its whole error, so move only as far as it proves.
        return Sample(newer.offset - math.copysign(newer.error, moved), newer.delay, newer.reading)


@dataclass(slots=True)  # It is never changed, but a frozen class is slow to build.
class Clock:
    """At the monotonic moment `since` it showed `time`, which was `ahead` of the true time."""

    since: float
    time: float
    ahead: float = 0.0

    def at(self, monotonic: float) -> float:
        elapsed = (monotonic - self.since) * 1000
        shed = elapsed * SLEW
        return self.time + elapsed - (shed if shed < self.ahead else self.ahead)

    def corrected(self, monotonic: float, truth: float) -> Clock:
        """Step forward to the truth, or start slewing back to it."""
        now = max(self.at(monotonic), truth)
        return Clock(monotonic, now, now - truth)
