"""IDs that PostgreSQL issues, for writers that do not go through Django's models."""

from .function import NextId
from .operations import CreateIdFunction

__all__ = ["CreateIdFunction", "NextId"]
