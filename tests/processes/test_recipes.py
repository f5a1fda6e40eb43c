"""The recipes in the docs, run as they are written."""

import pytest

from tests.conftest import on
from tests.support.docs import blocks, save


def start(site, page):
    for _, code in blocks(f"docs/how-to/{page}"):
        save(code, site.folder)
    return site.process()


@pytest.fixture
def api(site):
    site.settings(INSTALLED_APPS=["django.contrib.contenttypes", "django_snowflake", "app"])
    site.settings(ROOT_URLCONF="urls", ALLOWED_HOSTS=["*"])
    site.write(
        "urls.py",
        "from django.urls import path\n"
        "from app.ninja_api import api\n"
        "urlpatterns = [path('', api.urls)]",
    )
    process = start(site, "api.md")
    site.migrate()
    process("id_ = next_id(); Post.objects.bulk_create([Post(id=id_ + 1), Post(id_, 'it')])")
    return process


def test_django_ninja(api):
    api("from django.test import Client")
    assert api("Client().get(f'/posts/{id_}').json()") == {"id": api("str(id_)"), "title": "it"}
    assert api("Client().get(f'/posts/{id_}.0').status_code") == 422
    schemas = api("Client().get('/openapi.json').json()")["components"]["schemas"]
    assert schemas["PostOut"]["properties"]["id"]["type"] == "string"


def test_strawberry_django(api):
    assert api("""
        from app.graphql import schema
        schema.execute_sync('{ post(pk: "%d") { id title } }' % id_).data
    """) == {"post": {"id": api("str(id_)"), "title": "it"}}


@on("postgresql")
def test_a_partitioned_table(site):
    year, plan, count = start(site, "time.md")("""
        from app.partitions import *
        post = Post()
        year = post.decoded_id.created_at.year
        create_table(), add_year(year - 1), add_year(year), post.save()
        rows = Post.objects.filter(id__created_at__year=year)
        year, rows.explain(), rows.count()
    """)
    assert (f"app_post_{year}" in plan, f"app_post_{year - 1}" in plan, count) == (True, False, 1)
