"""Signals about this process's lease. Most are sent from the heartbeat thread."""

from django.dispatch import Signal

__all__ = [
    "clock_corrected",
    "lease_acquired",
    "lease_lost",
    "lease_released",
    "lease_renewed",
    "ticks_borrowed",
]

lease_acquired = Signal()  # worker_id, expires_at
lease_renewed = Signal()  # worker_id, expires_at
lease_lost = Signal()  # worker_id, reason
lease_released = Signal()  # worker_id
ticks_borrowed = Signal()  # worker_id, ticks
clock_corrected = Signal()  # correction_ms
