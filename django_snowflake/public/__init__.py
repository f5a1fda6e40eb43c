"""Public IDs: typed names for rows that cannot be guessed, with no second column."""

from .fields import PublicIdField

__all__ = ["PublicIdField"]
