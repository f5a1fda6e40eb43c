"""Walking through a list in the order of its IDs."""

from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.utils.translation import gettext_lazy as _
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.filters import BaseFilterBackend
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.request import Request
from rest_framework.settings import api_settings

from .fields import parse
from .schema import ID_SCHEMA

M = TypeVar("M", bound=Model)
Row = TypeVar("Row")


class SnowflakeCursorPagination(CursorPagination):
    """Newest first, with no timestamp column."""

    ordering: Any = "-pk"
    page_size = api_settings.PAGE_SIZE or 100

    def decode_cursor(self, request: Request) -> Cursor | None:
        cursor = super().decode_cursor(request)
        if cursor and cursor.position is not None and self.ordering[0].lstrip("-") in ("pk", "id"):
            try:
                parse(cursor.position)
            except ValidationError:
                raise NotFound(self.invalid_cursor_message) from None
        return cursor


class SnowflakeRangeFilter(BaseFilterBackend):
    """?since_id= and ?max_id=, as in Twitter's API."""

    _parameters = (
        ("since_id", "pk__gt", _("Only IDs above this one.")),
        ("max_id", "pk__lte", _("Only this ID and those below it.")),
    )

    def filter_queryset(
        self, request: Request, queryset: QuerySet[M, Row], view: object
    ) -> QuerySet[M, Row]:
        for name, lookup, _description in self._parameters:
            if text := request.query_params.get(name):
                try:
                    queryset = queryset.filter(**{lookup: parse(text)})
                except ValidationError as error:
                    raise ValidationError({name: error.detail}) from None
        return queryset

    def get_schema_operation_parameters(self, view: object) -> list[dict[str, object]]:
        return [
            {
                "name": name,
                "in": "query",
                "required": False,
                "description": str(description),
                "schema": dict(ID_SCHEMA),
            }
            for name, _lookup, description in self._parameters
        ]
