"""Rows that are made in each of the package's ways, and the checks that keep JSON exact."""

from datetime import UTC, datetime, timedelta

import pytest
from django.db.models import Count

from django_snowflake import Layout, decode
from django_snowflake.operations import BackdateIds
from django_snowflake.postgres.function import IdFunction
from tests.conftest import on
from tests.support.blog import AUTO_FIELD, change
from tests.support.id_function import install
from tests.support.remote import app
from tests.support.rounding import hits, roundings

MIDDLEWARE = "django_snowflake.middleware.SnowflakeJSONMiddleware"


@pytest.mark.slow
def test_no_rounding_of_a_bulk_of_rows_finds_another(site):
    site.models("titled")
    site.adopt()
    site.migrate()

    def scenario():
        posts = app.Post.objects.bulk_create(app.Post() for _ in range(100_000))
        rounded = {number for post in posts for number in roundings(post.pk)}
        return (
            app.Post.objects.aggregate(n=Count("pk"))["n"],
            len(rounded),
            len(app.Post.objects.in_bulk(rounded)),
        )

    rows, rounded, found = site.process()(scenario)
    assert (rows, found) == (100_000, 0)
    assert rounded > 500


@on("postgresql")
@pytest.mark.parametrize("size", [2 * 10**15, 2**53 + 10**13, 5 * 10**17, 2 * 10**18, 9 * 10**18])
def test_the_sql_function(site, postgresql, size):
    """A slow tick lets the function fill its ticks, and a quick one lets it open many."""
    ids = []
    for tick_ms, calls in ((1, 20_000), (200, 30_000)):
        age = timedelta(milliseconds=(size >> 33) * tick_ms)
        layout = Layout(epoch=datetime.now(UTC) - age, time_bits=30, shard_bits=11, tick_ms=tick_ms)
        names = [f"f{tick_ms}_{worker_id}" for worker_id in (7, 8)]
        for worker_id, name in enumerate(names, 7):
            function = IdFunction(
                name=name, schema="public", layout=layout, worker_id=worker_id, shard=3
            )
            for statement in function.create_sql(0):
                postgresql.sql(statement, site.database["NAME"])
        query = f"SELECT {names[0]}(), {names[1]}() FROM generate_series(1, {calls // 2})"
        columns = list(zip(*postgresql.sql(query, site.database["NAME"]), strict=True))
        assert all(list(column) == sorted(column) for column in columns)
        assert not hits([*columns[0], *columns[1]])
        ids += columns[0]
    assert any(id_ % 2 == 0 for id_ in ids)


@on("postgresql")
def test_the_sql_function_opens_some_ticks_with_a_round_number(site, postgresql):
    install(site)
    two_ids = "snowflake_next_id(), snowflake_next_id()"
    query = f"SELECT {two_ids}, pg_sleep(0.001) FROM generate_series(1, 1500)"
    ids = [id_ for row in postgresql.sql(query, site.database["NAME"]) for id_ in row[:2]]
    assert any(id_ % 100 == 0 for id_ in ids)
    assert not hits(ids)


@on()
def test_backdated_rows(site):
    change(site, early=True)
    site.manage("migrate")
    moment = datetime(2024, 1, 1, tzinfo=UTC)
    # The first of these is a slot of the backdating worker, and the second is not.
    taken = [Layout().compose(moment, worker_id=1023, sequence=n) for n in (3, 4095)]
    rows = [*range(1, 5000), *taken]
    process = site.process()
    process(lambda: len(app.Post.objects.bulk_create(app.Post(id=n, written=moment) for n in rows)))
    site.next_migration(BackdateIds("post", "written"))
    site.manage("migrate")
    ids = process(lambda: list(app.Post.objects.values_list("pk", flat=True)))
    assert len(ids) == len(rows)
    assert {decode(id_).created_at - moment for id_ in ids} == {
        timedelta(milliseconds=n) for n in range(3)
    }
    # The next tick's first worker ID may begin with its lowest number.
    assert not hits([*set(ids) - {taken[1]}, Layout().min_id(moment + timedelta(milliseconds=1))])


def test_shards_above_the_sequence(site):
    site.models("sharded")
    site.settings(DATABASE_ROUTERS=["django_snowflake.sharding.ShardRouter"])
    site.snowflake(LAYOUT=Layout(shard_bits=3, worker_bits=7), SHARDS={"0-7": "default"})
    ids = site.process()(lambda: [app.Album(user_id=5).id for _ in range(10_000)])
    assert not [id_ for id_ in ids if id_ % 100 == 0 or id_ % 256 == 0]
    assert not hits(ids)


def test_a_project_with_urls_needs_the_middleware(site):
    site.manage("check")
    site.write("urls.py", "urlpatterns = []")
    site.settings(ROOT_URLCONF="urls")
    site.manage("check")
    site.write("urls.py", "from django.urls import path\nurlpatterns = [path('', print)]")
    refusal = site.refusal("check")
    assert all(part in refusal for part in ("E014", f'MIDDLEWARE += ["{MIDDLEWARE}"]', "js53"))
    for exempt in ({"LAYOUT": "js53"}, {"DRF_STRING_IDS": False}):
        site.settings(SNOWFLAKE=exempt)
        site.manage("check")
    site.write("own.py", f"import {MIDDLEWARE.rpartition('.')[0]}\nclass Own({MIDDLEWARE}): pass")
    for path in (MIDDLEWARE, "own.Own"):
        site.settings(SNOWFLAKE={}, MIDDLEWARE=[path])
        site.manage("check")
    site.settings(MIDDLEWARE=[])
    site.models("plain")
    site.manage("check")


def test_the_default_auto_field_needs_a_chosen_layout(site):
    site.models("titled")
    site.settings(DEFAULT_AUTO_FIELD=AUTO_FIELD)
    refusal = site.refusal("check")
    assert all(part in refusal for part in ("E015", '"js53"', '"twitter"'))
    site.snowflake(LAYOUT="twitter")
    site.manage("check")
