"""Measuring clocks as NTP does, and finding the time that most of them agree on."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from django import db

from ..core.clock import MONOTONIC, Sample
from ..core.errors import SnowflakeError
from ..db.connections import Database
from ..db.session import Session
from ..db.sqlite import SQLiteSession

SAMPLES = 4
UNSYNCHRONIZED = 16  # NTP's stratum for a clock of unknown quality.


@dataclass(frozen=True, slots=True)
class Reading:
    """The source's clock is `offset_ms` ahead of this host's, give or take `error_ms`."""

    name: str
    offset_ms: float
    delay_ms: float
    error_ms: float
    stratum: int | None = None

    @property
    def interval(self) -> tuple[float, float]:
        return self.offset_ms - self.error_ms, self.offset_ms + self.error_ms

    @property
    def rank(self) -> tuple[int, float]:
        return self.stratum or UNSYNCHRONIZED, self.delay_ms


def agreeing(readings: Sequence[Reading]) -> list[Reading]:
    """Return the largest group of overlapping intervals (Marzullo's problem), best source first."""
    ranked = sorted(readings, key=lambda reading: reading.rank)
    # Where intervals overlap, the overlap begins at the low end of one of them.
    groups = [
        [other for other in ranked if other.interval[0] <= low <= other.interval[1]]
        for low, _ in (reading.interval for reading in ranked)
    ]
    return min(groups, key=lambda group: (-len(group), group[0].rank), default=[])


def overlap(group: Sequence[Reading]) -> tuple[float, float]:
    return max(r.interval[0] for r in group), min(r.interval[1] for r in group)


def read_database(database: Database, tolerance_ms: float) -> Reading:
    if database.vendor == "sqlite":  # A private session would create a file for nothing.
        try:
            with db.connections[database.alias].cursor() as cursor:
                sample = _best_sample(SQLiteSession(cursor, timeout=0))
        except db.Error as error:
            raise SnowflakeError(f"The database {database.alias!r} failed ({error}).") from error
    else:
        with database.session() as session:
            sample = _best_sample(session)
    offset = sample.at(MONOTONIC()) - time.time() * 1000
    name = f"database {database.alias}"
    return Reading(name, offset, sample.delay, sample.error + tolerance_ms)


def _best_sample(session: Session) -> Sample:
    samples = [Sample.take(session.now, MONOTONIC) for _ in range(SAMPLES)]
    return min(samples, key=lambda sample: sample.delay)


def read_ntp(address: str, timeout: float, tolerance_ms: float) -> Reading:
    try:
        import ntplib
    except ImportError:
        raise SnowflakeError("--ntp needs ntplib. Install the extra named ntp.") from None
    answers, failure = [], None
    for _ in range(SAMPLES):  # UDP loses packets, so one answer is enough.
        try:
            host, port = _host_and_port(address)
            answers.append(ntplib.NTPClient().request(host, 4, port, max(timeout / SAMPLES, 0.5)))
        except (ntplib.NTPException, OSError, ValueError) as error:
            failure = error
    if not answers:
        raise SnowflakeError(
            f"The NTP server {address!r} could not be asked ({failure}). Give HOST or HOST:PORT "
            "of a server that answers this host."
        )
    # A server that finds the questions too frequent answers some of them with a stratum of 0.
    sound = [each for each in answers if each.leap != 3 and 0 < each.stratum < UNSYNCHRONIZED]
    if not sound:
        raise SnowflakeError(f"The NTP server {address!r} is not synchronized. Ask another.")
    best = min(sound, key=lambda answer: answer.delay)
    distance = (best.delay + best.root_delay) / 2 + best.root_dispersion
    error_ms = distance * 1000 + tolerance_ms
    return Reading(f"ntp {address}", best.offset * 1000, best.delay * 1000, error_ms, best.stratum)


def _host_and_port(address: str) -> tuple[str, int]:
    bare_ipv6 = address.count(":") > 1 and "[" not in address
    parts = urlsplit(f"//[{address.strip()}]" if bare_ipv6 else f"//{address.strip()}")
    if not parts.hostname:
        raise ValueError("it names no host")
    return parts.hostname, parts.port or 123
