"""Migration operations for tables that already have rows."""

from .backdate import BackdateIds, backdated_id
from .fill import FillIds

__all__ = ["BackdateIds", "FillIds", "backdated_id"]
