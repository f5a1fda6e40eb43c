from typing import Any

from django.db import models
from django.utils.deconstruct import deconstructible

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

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return "NULL", []

    def as_mysql(self, compiler: Any, connection: Any) -> Any:
        # A constant NULL is refused as the default of a NOT NULL column.
        return "IF(UTC_TIMESTAMP() IS NULL, 0, NULL)", []

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        return f"{self.function}()", []
