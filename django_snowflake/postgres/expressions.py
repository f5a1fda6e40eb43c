from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.sql.compiler import SQLCompiler
from django.utils.deconstruct import deconstructible

from ..orm.base import Sql
from .function import DEFAULT_NAME, check_names, qualified


@deconstructible(path="django_snowflake.postgres.NextId")
class NextId(models.Expression):
    """A call of the function that CreateIdFunction installs. On other databases it is NULL."""

    allowed_default = True
    output_field = models.BigIntegerField()

    def __init__(self, name: str = DEFAULT_NAME, *, schema: str | None = None) -> None:
        check_names(name, schema)
        super().__init__()
        self.function = qualified(name, schema)

    # Django 5.2 can alter a column's default only if the parameters are a list.

    def as_sql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Sql:
        return "NULL", []

    def as_mysql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Sql:
        # A constant NULL is refused as the default of a NOT NULL column.
        return "IF(UTC_TIMESTAMP() IS NULL, 0, NULL)", []

    def as_postgresql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Sql:
        return f"{self.function}()", []
