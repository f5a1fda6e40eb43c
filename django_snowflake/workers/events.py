"""What happens to this process's leases, as counters, log lines and signals."""

import logging
from collections import Counter, deque

from django.dispatch import Signal

from .. import signals
from ..core.bits import to_datetime

logger = logging.getLogger("django_snowflake")

NOTABLE_CORRECTION_MS = 10


class Events:
    """Counts each event at once, and logs and signals it later, in publish().

    A receiver or a log handler may ask for an ID, which must not happen in mid-renewal.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.clock_offset_ms: float | None = None
        self.last_error: str | None = None
        self._unpublished: deque[tuple[int, str, Signal | None, dict[str, object]]] = deque(
            maxlen=100
        )

    def acquired(self, worker_id: int, until: int) -> None:
        self._held("acquired", logging.INFO, signals.lease_acquired, worker_id, until)

    def renewed(self, worker_id: int, until: int) -> None:
        self._held("renewed", logging.DEBUG, signals.lease_renewed, worker_id, until)

    def lost(self, worker_id: int, reason: str) -> None:
        text = "Lease lost on worker ID %(worker_id)s: %(reason)s."
        self._record(
            "lost", logging.WARNING, text, signals.lease_lost, worker_id=worker_id, reason=reason
        )

    def released(self, worker_id: int) -> None:
        text = "Lease released on worker ID %(worker_id)s."
        self._record("released", logging.INFO, text, signals.lease_released, worker_id=worker_id)

    def crowded(self, shared: int) -> None:
        text = "No worker ID is free, so this process borrows ticks from the %(count)s shared ones."
        self._record("crowded", logging.WARNING, text, None, count=shared)

    def borrowed(self, worker_id: int, ticks: int) -> None:
        self.last_error = None
        signal = signals.ticks_borrowed
        text = "Ticks borrowed from worker ID %(worker_id)s: %(ticks)s."
        self._record("borrowed", logging.DEBUG, text, signal, worker_id=worker_id, ticks=ticks)

    def fenced(self, until: int) -> None:
        text = (
            "The lease database may have lost writes, as in a failover or a restore. To keep clear "
            "of forgotten leases, IDs may be dated ahead until %(fence)s."
        )
        self._record("fenced", logging.WARNING, text, None, fence=to_datetime(until))

    def failed(self, error: str) -> None:
        level = logging.DEBUG if error == self.last_error else logging.WARNING
        self.last_error = error
        self._record("failed", level, "Lease operation failed. %(error)s", None, error=error)

    def synchronized(self, *, offset_ms: float, correction_ms: float) -> None:
        self.clock_offset_ms = offset_ms
        if abs(correction_ms) >= NOTABLE_CORRECTION_MS:
            self._record(
                "corrected",
                logging.WARNING if abs(correction_ms) >= 1000 else logging.INFO,
                "Clock corrected by %(correction_ms)+.0f ms to follow the lease database.",
                signals.clock_corrected,
                correction_ms=correction_ms,
            )

    def publish(self) -> None:
        while True:
            try:
                level, text, signal, details = self._unpublished.popleft()
            except IndexError:
                break
            logger.log(level, text, details)
            if signal:
                signal.send_robust(sender=None, **details)

    def _held(self, name: str, level: int, signal: Signal, worker_id: int, until: int) -> None:
        self.last_error = None
        text = f"Lease {name} on worker ID %(worker_id)s until %(expires_at)s."
        self._record(name, level, text, signal, worker_id=worker_id, expires_at=to_datetime(until))

    def _record(
        self, name: str, level: int, text: str, signal: Signal | None, **details: object
    ) -> None:
        self.counts[name] += 1
        self._unpublished.append((level, text, signal, details))
