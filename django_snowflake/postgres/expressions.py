from django.db import NotSupportedError, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.sql.compiler import SQLCompiler
from django.utils.deconstruct import deconstructible

from ..orm.base import Sql
from .function import DEFAULT_NAME, check_names, qualified


def refuse_unknown_engine(connection: BaseDatabaseWrapper, what: str) -> None:
    """On SQLite and MySQL, ID functions are left out so that a project can be developed there."""
    is_tidb = any(base.__module__.startswith("django_tidb") for base in type(connection).__mro__)
    if connection.vendor not in ("postgresql", "mysql", "sqlite") or is_tidb:
        raise NotSupportedError(
            f"{what} needs PostgreSQL, and the database {connection.alias!r} is "
            f"{connection.display_name}. Remove it, and let Django issue the IDs."
        )


@deconstructible(path="django_snowflake.postgres.NextId")
class NextId(models.Expression):
    """A call of the function that CreateIdFunction installs. On SQLite and MySQL, NULL."""

    allowed_default = True
    output_field = models.BigIntegerField()

    def __init__(self, name: str = DEFAULT_NAME, *, schema: str | None = None) -> None:
        check_names(name, schema)
        super().__init__()
        self.function = qualified(name, schema)

    # Django 5.2 can alter a column's default only if the parameters are a list.

    def as_sql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Sql:
        refuse_unknown_engine(connection, "NextId()")
        # MySQL refuses a constant NULL as the default of a NOT NULL column.
        return (
            "IF(UTC_TIMESTAMP() IS NULL, 0, NULL)" if connection.vendor == "mysql" else "NULL",
            [],
        )

    def as_postgresql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Sql:
        return f"{self.function}()", []
