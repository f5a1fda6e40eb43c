"""What is replaced in Django once a model has an ID field."""

from functools import cache

from django.db.models import QuerySet

from ..patches import replacing
from .inserts import bulk_create, has_id_field, insert


@cache
def install() -> None:
    QuerySet._insert = replacing(QuerySet._insert, insert, when=has_id_field)  # type: ignore[attr-defined]
    QuerySet.bulk_create = replacing(QuerySet.bulk_create, bulk_create, when=has_id_field)
