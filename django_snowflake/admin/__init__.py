"""Admin classes that show IDs exactly, and the time inside them."""

from .filters import SnowflakeTimeFilter
from .options import SnowflakeAdmin, SnowflakeAdminMixin, SnowflakeInlineMixin

__all__ = ["SnowflakeAdmin", "SnowflakeAdminMixin", "SnowflakeInlineMixin", "SnowflakeTimeFilter"]
