"""64-bit, time-ordered primary keys for Django that are never issued twice."""

from .core.errors import InvalidId, LayoutExhausted, SnowflakeError, WorkerUnavailable
from .core.layout import DecodedId, Layout
from .core.text import from_base32, to_base32
from .runtime import Status, decode, next_id, next_ids, release, reset, status

__all__ = [
    "DecodedId",
    "InvalidId",
    "Layout",
    "LayoutExhausted",
    "SnowflakeError",
    "Status",
    "WorkerUnavailable",
    "decode",
    "from_base32",
    "next_id",
    "next_ids",
    "release",
    "reset",
    "status",
    "to_base32",
]
