"""A schema class for drf-spectacular."""

from drf_spectacular.openapi import AutoSchema

from .. import patches

__all__ = ["SnowflakeAutoSchema"]

patches.install("an ID field, with drf-spectacular")


class SnowflakeAutoSchema(AutoSchema):
    """Describes the IDs in paths and filters as strings, whatever the layout and the settings."""

    _describes_string_ids = True
