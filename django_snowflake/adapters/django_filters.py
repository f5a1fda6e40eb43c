"""django-filter takes an ID as a decimal number unless told otherwise."""

import sys

import django_filters
from django_filters.filterset import FILTER_FOR_DBFIELD_DEFAULTS

from ..forms import SnowflakeIdField
from ..orm.base import IdField

__all__ = ["SnowflakeIdFilter"]


class SnowflakeIdFilter(django_filters.Filter):
    """Takes an ID exactly. Filter sets use it for ID fields unasked."""

    field_class = SnowflakeIdField


def install_filter() -> None:
    entry = {"filter_class": SnowflakeIdFilter}
    FILTER_FOR_DBFIELD_DEFAULTS[IdField] = entry
    # The module for DRF copies that table when it is imported.
    if for_drf := sys.modules.get("django_filters.rest_framework.filterset"):
        for_drf.FILTER_FOR_DBFIELD_DEFAULTS[IdField] = entry
