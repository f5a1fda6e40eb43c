"""Users' migrations import this class by this path."""

from typing import TypeVar

from django.db import models

M = TypeVar("M", bound=models.Model)


class SnowflakeQuerySet(models.QuerySet[M]):
    """An ordinary QuerySet."""
