"""The recipes in the docs, run as they are written."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection
from django.test import Client
from django.utils import timezone

from django_snowflake import next_id, next_ids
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
    site.with_urls()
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
def test_strawberry_django(api, site):
    site.settings(INSTALLED_APPS=[*site.setting("INSTALLED_APPS"), "strawberry_django"])
    site.install("app/graphql.py", "strawberry_schema")
    id_ = api(lambda: str(kept.id_))

    def scenario():
        from app.graphql import schema

        return schema.execute_sync(f'{{ post(pk: "{id_}") {{ id title }} }}').data

    assert site.process(NEW_INTERPRETER="1")(scenario) == {"post": {"id": id_, "title": "it"}}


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


def test_a_random_row_and_batches_over_sparse_keys(site):
    site.migrate()

    def scenario():
        from app.sparse import in_batches, random_row

        assert random_row(app.Post.objects.all()) is None
        ids = [1, 2, *next_ids(3)]
        app.Post.objects.bulk_create(app.Post(id=id_) for id_ in ids)
        assert {random_row(app.Post.objects.all()).id for _ in range(200)} == set(ids)
        return [len(batch) for batch in in_batches(app.Post.objects.all(), 2)]

    for _, code in blocks("docs/how-to/adopt.md"):
        if code.startswith("# app/sparse.py"):
            save(code, site.folder)
    assert site.process()(scenario) == [2, 2, 1]


@on("postgresql")
def test_inserts_that_bypass_django_get_ids_from_the_databases_default(site):
    site.adopt()
    site.snowflake(LAYOUT="js53")
    site.models("titled")
    site.manage("makemigrations", "app")
    for _, code in blocks("docs/how-to/adopt.md"):
        save(code, site.folder)
    site.manage("makemigrations", "app")
    site.manage("migrate")

    @site.process()
    def _():
        with connection.cursor().copy("COPY app_post (title) FROM STDIN") as copy:
            copy.write_row(["copied"])
        recent = timezone.now() - timedelta(minutes=1)
        assert app.Post.objects.get(id__created_at__gte=recent).title == "copied"


@pytest.mark.slow
def test_the_recipes_for_public_ids(site):
    site.with_admin("projects_urls", "rest_framework")
    site.snowflake(PUBLIC_ID_KEYS="k" * 32)
    site.models("projects")
    process = start(site, "public-ids.md")
    site.manage("makemigrations", "app")
    site.migrate()
    assert "no issues" in site.manage("check")

    @process
    def _():
        from django.contrib.auth.models import User

        from app.scoped import TaskSerializer

        me, other = (User.objects.create(username=name) for name in "ab")
        mine, theirs = (app.Project.objects.create(owner=user) for user in (me, other))
        client, request = Client(), SimpleNamespace(user=me)
        client.force_login(me)
        for name, is_mine in [(mine.public_id, True), (theirs.public_id, False), (mine.pk, False)]:
            data = {"project": name, "title": "a"}
            assert TaskSerializer(data=data, context={"request": request}).is_valid() == is_mine
            made = client.post("/ninja/tasks", data | {"project": str(name)}, "application/json")
            listed = client.get(f"/projects/{name}/tasks/")
            assert made.status_code == listed.status_code == (200 if is_mine else 404)
            if is_mine:
                task = app.Task.objects.get()
                assert [made.json()] == listed.json() == [{"id": task.public_id, **data}]
        assert client.get(f"/projects/{task.public_id}/tasks/").status_code == 404
