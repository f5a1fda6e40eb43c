"""Walking through a list in the order of its IDs."""

from typing import Any, NoReturn, TypeVar

from django.core.exceptions import ImproperlyConfigured
from django.db.models import Model, QuerySet
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _
from rest_framework.exceptions import NotFound, ValidationError
from rest_framework.filters import BaseFilterBackend
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request
from rest_framework.settings import api_settings

from ..orm.columns import IdColumn, id_column
from ..orm.paths import field_at
from .fields import id_schema, key_of_row, parse

M = TypeVar("M", bound=Model)
Row = TypeVar("Row")


class SnowflakeCursorPagination(CursorPagination):
    """Newest first, with no timestamp column."""

    ordering: Any = "-pk"
    page_size = api_settings.PAGE_SIZE or 100

    _model: type[Model] | None = None

    def paginate_queryset(self, queryset: Any, *args: Any, **kwargs: Any) -> Any:
        self._model = queryset.model
        return super().paginate_queryset(queryset, *args, **kwargs)

    def get_ordering(self, request: Request, queryset: Any, view: Any) -> tuple[str, ...]:
        """Make the first term name the column that holds the keys, which the cursor compares."""
        first, *rest = super().get_ordering(request, queryset, view)
        name = compared = first.lstrip("-")
        column = id_column(queryset.model, name)
        if column is None or column.gives == "any key":
            return first, *rest
        if column.gives != "key":
            if "__" in name or column.gives == "rows":
                _refuse(request, name, "is not a column of these rows")
            compared = "pk" if column.gives == "text" else column.field.attname
        # No comparison matches NULL, so such rows would be missing from later pages.
        if column.field.null and queryset.filter(**{f"{compared}__isnull": True}).exists():
            _refuse(request, name, "is NULL in some rows")
        return first.removesuffix(name) + compared, *rest

    def _column(self) -> IdColumn | None:
        return id_column(self._model, self.ordering[0].lstrip("-"))

    def _get_position_from_instance(self, instance: Any, ordering: Any) -> str:
        name = ordering[0].lstrip("-")
        if not (isinstance(instance, dict) and self._model and name not in instance):
            return super()._get_position_from_instance(instance, ordering)
        if name != "pk":  # values("author") has the key under the name of the relation.
            return str(instance[getattr(field_at(self._model, name), "name", name)])
        if (key := key_of_row(instance, self._model)) is not None:
            return str(key)
        if (column := self._column()) and column.text_name in instance:
            return str(column.notation.decode(instance[column.text_name]))
        raise ImproperlyConfigured("The cursor needs each row's primary key. Add it to values().")

    # DRF's stubs give a position the type int, but it is text.
    def encode_cursor(self, cursor: Any) -> str:
        if cursor.position is not None and (column := self._column()) and column.is_public:
            cursor = cursor._replace(position=column.write(int(cursor.position)))
        return super().encode_cursor(cursor)

    def decode_cursor(self, request: Request) -> Any:
        cursor: Any = super().decode_cursor(request)
        column = self._column()
        by_id = column or self.ordering[0].lstrip("-") in ("pk", "id")
        if not (cursor and cursor.position is not None and by_id):
            return cursor
        try:
            return cursor._replace(position=str(parse(cursor.position, column)))
        except ValidationError:
            raise NotFound(self.invalid_cursor_message) from None


def _refuse(request: Request, name: str, reason: str) -> NoReturn:
    message = f"A cursor cannot be ordered by {name}, which {reason}. Order by another field."
    asked = request.query_params.get(api_settings.ORDERING_PARAM, "")
    if name in (term.strip().lstrip("-") for term in asked.split(",")):
        raise ValidationError({api_settings.ORDERING_PARAM: [message]})
    raise ImproperlyConfigured(message)


class SnowflakeRangeFilter(BaseFilterBackend):
    """?since_id= and ?max_id=, as in Twitter's API."""

    _parameters = (
        ("since_id", "pk__gt", _("Only IDs above this one.")),
        ("max_id", "pk__lte", _("Only this ID and those below it.")),
    )

    def filter_queryset(
        self, request: Request, queryset: QuerySet[M, Row], view: object
    ) -> QuerySet[M, Row]:
        column = id_column(queryset.model, "pk")
        for name, lookup, _description in self._parameters:
            if text := request.query_params.get(name):
                try:
                    queryset = queryset.filter(**{lookup: parse(text, column, pasted=True)})
                except ValidationError as error:
                    raise ValidationError({name: error.detail}) from None
        return queryset

    def to_html(self, request: Request, queryset: object, view: object) -> str:
        """Render the form in the browsable API."""
        inputs = format_html_join(
            "",
            '<label style="display: block">{0} <small>{1}</small>'
            '<input class="form-control" name="{0}" value="{2}"></label>',
            (
                (name, text, request.query_params.get(name, ""))
                for name, _lookup, text in self._parameters
            ),
        )
        return format_html('<form>{}<button class="btn">{}</button></form>', inputs, _("Filter"))

    def get_schema_operation_parameters(self, view: object) -> list[dict[str, object]]:
        meta = getattr(getattr(view, "serializer_class", None), "Meta", None)
        model = getattr(getattr(view, "queryset", None), "model", getattr(meta, "model", None))
        return [
            {
                "name": name,
                "in": "query",
                "required": False,
                "description": str(description),
                "schema": id_schema(id_column(model, "pk")),
            }
            for name, _lookup, description in self._parameters
        ]
