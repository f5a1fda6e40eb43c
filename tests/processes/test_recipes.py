"""The recipes in the docs, run as they are written."""

import pytest
from django.test import Client

from django_snowflake import next_id
from tests.conftest import on
from tests.support.docs import blocks, save
from tests.support.remote import app, kept


def start(site, page):
    for _, code in blocks(f"docs/how-to/{page}"):
        save(code, site.folder)
    return site.process()


@pytest.fixture
def api(site):
    site.settings(INSTALLED_APPS=["django.contrib.contenttypes", "django_snowflake", "app"])
    site.settings(ROOT_URLCONF="urls", ALLOWED_HOSTS=["*"])
    site.install("urls.py", "ninja_urls")
    process = start(site, "api.md")
    site.migrate()

    @process
    def _():
        kept.id_ = next_id()
        app.Post.objects.bulk_create([app.Post(id=kept.id_ + 1), app.Post(kept.id_, "it")])

    return process


@pytest.mark.slow
def test_django_ninja(api):
    assert api(lambda: Client().get(f"/posts/{kept.id_}").json()) == {
        "id": api(lambda: str(kept.id_)),
        "title": "it",
    }
    assert api(lambda: Client().get(f"/posts/{kept.id_}.0").status_code) == 422
    assert api(lambda: Client().get("/posts/123").status_code) == 404
    schemas = api(lambda: Client().get("/openapi.json").json())["components"]["schemas"]
    assert schemas["PostOut"]["properties"]["id"]["type"] == "string"


@pytest.mark.slow
def test_strawberry_django(api):

    def scenario():
        from app.graphql import schema

        return schema.execute_sync(f'{{ post(pk: "{kept.id_}") {{ id title }} }}').data

    assert api(scenario) == {"post": {"id": api(lambda: str(kept.id_)), "title": "it"}}


@on("postgresql")
def test_a_partitioned_table(site):

    def scenario():
        from app.partitions import add_year, create_table

        post = app.Post()
        year = post.decoded_id.created_at.year
        create_table(), add_year(year - 1), add_year(year), post.save()
        rows = app.Post.objects.filter(id__created_at__year=year)
        return year, rows.explain(), rows.count()

    year, plan, count = start(site, "time.md")(scenario)
    assert (f"app_post_{year}" in plan, f"app_post_{year - 1}" in plan, count) == (True, False, 1)
