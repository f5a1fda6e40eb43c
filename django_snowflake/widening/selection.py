"""Which columns are to be widened, by the models and by the database's own foreign keys."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from django.apps import apps
from django.core.exceptions import FieldDoesNotExist
from django.db import models, router
from django.db.backends.base.base import BaseDatabaseWrapper

from ..core.errors import SnowflakeError
from ..fields import TimeOrderedField
from ..orm.fields import AnyField
from ..orm.paths import source_field

_IS_NARROW = "atttypid IN ('int2'::regtype, 'int4'::regtype)"


class ColumnId(NamedTuple):
    """A column, as PostgreSQL numbers it."""

    table: int
    number: int


class Selection:
    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self._fields = [
            field
            for model in apps.get_models(include_auto_created=True)
            if not model._meta.proxy and router.allow_migrate_model(connection.alias, model)
            for field in model._meta.local_concrete_fields
        ]
        tables = [connection.ops.quote_name(f.model._meta.db_table) for f in self._fields]
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT n, attrelid, attnum, {_IS_NARROW} FROM unnest(%s::text[], %s::text[]) "
                "WITH ORDINALITY wanted(t, c, n) JOIN pg_attribute ON attrelid = to_regclass(t) "
                "AND attname = c::name",
                [tables, [field.column for field in self._fields]],
            )
            found = [(self._fields[n - 1], ColumnId(t, c), narrow) for n, t, c, narrow in cursor]
            cursor.execute(
                "SELECT confrelid, other, conrelid, own FROM pg_constraint, "
                "unnest(conkey, confkey) pair(own, other), pg_attribute WHERE contype = 'f' "
                f"AND (attrelid, attnum) = (conrelid, own) AND {_IS_NARROW}"
            )
            self._references = [(ColumnId(*row[:2]), ColumnId(*row[2:])) for row in cursor]
        self._places = {field: place for field, place, _ in found}
        self._narrow = {place for _, place, narrow in found if narrow}

    def choose(self, labels: Sequence[str]) -> set[ColumnId]:
        if not labels:
            return self.with_related(
                field
                for field, column in self._places.items()
                if column in self._narrow
                and field.model._meta.managed
                and isinstance(source_field(field), models.BigIntegerField)
            )
        return self.with_related(field for label in labels for field in _named(label.strip(" ,")))

    def keys_that_issue_snowflakes(self, columns: Collection[ColumnId]) -> list[str]:
        return [
            str(field)
            for field, column in self._places.items()
            if column in columns and isinstance(field, TimeOrderedField) and field.primary_key
        ]

    def is_wide(self, field: AnyField) -> bool:
        """Return True if a field's column exists, and has 64 bits like all that refer to it."""
        return field in self._places and not self.with_related([field], link_keys=False)

    def with_related(self, fields: Iterable[AnyField], *, link_keys: bool = True) -> set[ColumnId]:
        """Return the narrow columns among these fields and all that hold the same keys."""
        sources = set(map(source_field, fields))
        related = [field for field in self._fields if source_field(field) in sources]
        if link_keys:  # No migration ever widens the key of a many-to-many table.
            related += [f.model._meta.pk for f in related if f.model._meta.auto_created]
        reached = {self._places[field] for field in related if field in self._places}
        found = reached & self._narrow
        while more := {own for key, own in self._references if key in reached} - reached:
            reached, found = reached | more, found | more
        return found


def _says_64_bits(field: AnyField) -> bool:
    is_link_key = field.primary_key and bool(field.model._meta.auto_created)
    return is_link_key or isinstance(source_field(field), models.BigIntegerField)


def _named(label: str) -> Collection[AnyField]:
    app_label, *rest = label.split(".")
    try:
        app = apps.get_app_config(app_label)
        owners: Any = (
            [app.get_model(rest[0])] if rest else app.get_models(include_auto_created=True)
        )
        fields = [field for owner in owners for field in owner._meta.concrete_fields]
        if len(rest) > 1:
            fields = [owners[0]._meta.get_field(".".join(rest[1:]))]
    except (LookupError, FieldDoesNotExist) as error:
        raise SnowflakeError(
            f"{str(error).rstrip('.')}. Give app_label, app_label.Model or app_label.Model.field."
        ) from None
    wide = [field for field in fields if field.concrete and _says_64_bits(field)]
    if not wide:
        raise SnowflakeError(
            f"No field of {label} has 64 bits in its model. Change the model or DEFAULT_AUTO_FIELD "
            "first, and run makemigrations."
        )
    return wide
