"""A check for django-health-check 4."""

from dataclasses import dataclass

from health_check.base import HealthCheck
from health_check.exceptions import ServiceUnavailable

from ..runtime import status

__all__ = ["SnowflakeHealthCheck"]


@dataclass
class SnowflakeHealthCheck(HealthCheck):
    """Fails while this process cannot issue an ID. Use it for readiness, not for liveness."""

    def run(self) -> None:  # type: ignore[override]  # The library puts a plain method on a thread.
        if not status().ready:
            # The cause names hosts and folders, and this page is often open to anybody.
            raise ServiceUnavailable("No ID can be issued. The log has the cause.")
