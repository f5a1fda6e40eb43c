"""Admin classes that show IDs exactly, and the time inside them."""

from .filters import SnowflakeTimeFilter
from .options import SnowflakeAdmin, SnowflakeAdminMixin, SnowflakeInlineMixin
from .pool_page import add_pool_page

__all__ = [
    "SnowflakeAdmin",
    "SnowflakeAdminMixin",
    "SnowflakeInlineMixin",
    "SnowflakeTimeFilter",
    "add_pool_page",
]
