"""Migrations and pickles name the class below by this module's path, so it stays here."""

from typing import TypeVar

from django.db import models

M = TypeVar("M", bound=models.Model)


class SnowflakeQuerySet(models.QuerySet[M]):
    """An ordinary QuerySet. Any queryset keeps IDs true through bulk_create()'s conflicts."""
