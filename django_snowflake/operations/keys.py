from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import models, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

from ..core.errors import SnowflakeError
from ..orm.generic import is_narrow
from .id_map import map_table
from .references import Model, References


class KeyColumns:
    """Checks and rewrites every column that holds the primary keys of a model."""

    def __init__(
        self,
        connection: BaseDatabaseWrapper,
        stored: list[Model],
        model: Model,
        also: Sequence[str],
    ) -> None:
        self.connection = connection
        self.map = connection.ops.quote_name(map_table(model))
        references = References(connection, stored, model)
        self._direct = [*references.direct(), *map(references.named, also)]
        self._generic = list(references.generic())

    def check_widths(self) -> None:
        in_use = [object_id for _, object_id, _ in self._generic]
        if narrow := [str(field) for field in (*self._direct, *in_use) if is_narrow(field)]:
            raise SnowflakeError(
                f"{', '.join(narrow)} cannot hold a 64-bit ID. Nothing was changed. Make it a "
                "BigIntegerField first."
            )

    def check_changeable(self) -> None:
        if self.connection.vendor != "postgresql":
            return
        with self.connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_extension WHERE extname = 'citus'")
            for field in self._direct if cursor.fetchone() else ():
                cursor.execute(
                    "SELECT 1 FROM pg_dist_partition WHERE logicalrelid = to_regclass(%s) "
                    "AND partkey IS NOT NULL",
                    [self.connection.ops.quote_name(field.model._meta.db_table)],
                )
                if cursor.fetchone():
                    raise SnowflakeError(
                        f"{field} is in a table that Citus has distributed, where its values "
                        "cannot be rewritten. Nothing was changed. Backdate before you distribute, "
                        "or call undistribute_table() first."
                    )

    @contextmanager
    def rewriting(self) -> Iterator[CursorWrapper]:
        connection = self.connection
        with (
            connection.constraint_checks_disabled(),
            transaction.atomic(connection.alias),
            connection.cursor() as cursor,
        ):
            yield cursor
            if connection.vendor == "postgresql":  # Pending checks would block a later ALTER.
                connection.check_constraints()

    def rewrite(self, cursor: CursorWrapper, source: str, target: str) -> None:
        quote, connection = self.connection.ops.quote_name, self.connection
        for field in dict.fromkeys(self._direct):
            table, column = quote(field.model._meta.db_table), quote(str(field.column))
            cursor.execute(
                f"UPDATE {table} SET {column} = "
                f"(SELECT m.{target} FROM {self.map} m WHERE m.{source} = {table}.{column}) "
                f"WHERE {column} IN (SELECT m.{source} FROM {self.map} m)"
            )
        number = models.BigIntegerField().cast_db_type(connection)
        for content_type, field, ids in self._generic:
            table, column = quote(field.model._meta.db_table), quote(str(field.column))
            as_text = connection.vendor == "postgresql" and not isinstance(
                field, models.IntegerField
            )
            new = f"CAST(m.{target} AS text)" if as_text else f"m.{target}"
            cursor.execute(
                f"UPDATE {table} SET {column} = COALESCE((SELECT {new} FROM {self.map} m "
                f"WHERE m.{source} = CAST({table}.{column} AS {number})), {column}) "
                f"WHERE {quote(content_type.column)} IN ({', '.join(map(str, ids))})"
            )
