"""What differs in old releases of Python, strawberry-django and django-import-export."""

import json
from itertools import product

import django
import pytest
from django.conf import settings
from django.db import models
from django.http import HttpRequest, JsonResponse

settings.configure(INSTALLED_APPS=["django.contrib.contenttypes", "django_snowflake"])
django.setup()


def check_middleware():
    """Before Python 3.11.5, some possessive patterns match too much."""
    from django_snowflake.json import SnowflakeJSONEncoder
    from django_snowflake.middleware import SnowflakeJSONMiddleware

    values = [2**53 - 1, 2**53, -(2**60), 7, 1e300, 0.5, f'"{2**60}\\', {"id": 2**60}, None]
    for document in product(values, repeat=3):
        response = JsonResponse(document, safe=False)
        SnowflakeJSONMiddleware(print).process_response(HttpRequest(), response)
        assert response.text == json.dumps(document, cls=SnowflakeJSONEncoder), response.text


def check_strawberry(kind):
    """Release 0.87 looks a field up by its exact class."""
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

    check_middleware()
    check_strawberry(SnowflakeAutoField)
    check_strawberry(SnowflakeField)
    with pytest.raises(ImportError, match="needs django-import-export 4"):
        import django_snowflake.adapters.import_export  # noqa: F401


main()
