"""strawberry-django 0.87 looks a field up by its exact class, and import-export 3.3 is too old."""

import django
import pytest
from django.conf import settings
from django.db import models

settings.configure(INSTALLED_APPS=["django.contrib.contenttypes", "django_snowflake"])
django.setup()


def check_strawberry(kind):
    import strawberry
    import strawberry_django

    body = {"id": kind(), "__module__": "django_snowflake.models"}
    model = type(f"With{kind.__name__}", (models.Model,), body)
    row_type = strawberry_django.type(model, fields=["id"])(type("Row", (), {}))

    @strawberry.type
    class Query:
        row: row_type = strawberry.field(resolver=lambda: model(id=2136426524246990945))

    result = strawberry.Schema(Query).execute_sync("{ row { id } }")
    assert result.data == {"row": {"id": "2136426524246990945"}}, result


def main():
    from django_snowflake.fields import SnowflakeAutoField, SnowflakeField

    check_strawberry(SnowflakeAutoField)
    check_strawberry(SnowflakeField)
    with pytest.raises(ImportError, match="needs django-import-export 4"):
        import django_snowflake.adapters.import_export  # noqa: F401


main()
