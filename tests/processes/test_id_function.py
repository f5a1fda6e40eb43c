"""IDs from a PostgreSQL function."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import psycopg
import pytest
from django.db import connection, migrations

from django_snowflake import Layout, decode, next_id
from django_snowflake.fields import SnowflakeField
from django_snowflake.postgres import CreateIdFunction, NextId
from tests.conftest import on
from tests.support.id_function import CREATE_POST, install
from tests.support.process import RemoteError
from tests.support.remote import app
from tests.support.site import sqlite

TINY = Layout(sequence_bits=2, tick_ms=10, order=("sequence", "worker"))


@pytest.fixture
def sql(site, postgresql):
    return lambda statement: postgresql.sql(statement, site.database["NAME"])


@pytest.fixture
def vendor():
    return "postgresql"


def test_raw_inserts_copy_and_django_share_a_table(site, postgresql, sql):
    install(site)
    assert "No changes" in site.manage("makemigrations")
    sql("INSERT INTO app_post (title) VALUES ('raw')")
    with (
        closing(postgresql.connect(site.database["NAME"])) as connection,
        connection.cursor().copy("COPY app_post (title) FROM STDIN") as copy,
    ):
        copy.write("copied\n")

    def scenario():
        post = app.Post(title="app")
        id_ = post.id
        post.save()
        return id_

    before_save = site.process()(scenario)
    ids = dict(sql("SELECT title, id FROM app_post"))
    assert ids["raw"] < ids["copied"] < ids["app"] == before_save
    assert [decode(id_).worker_id == 7 for id_ in ids.values()] == [True, True, False]
    assert abs((datetime.now(UTC) - decode(ids["raw"]).created_at).total_seconds()) < 30


@pytest.mark.slow
def test_the_reservation_lasts_as_long_as_the_function(site, sql):
    site.snowflake(LEASE_POOL="7", LEASE_TIMEOUT=1.5)
    install(site)
    assert site.leases()[7]["state"] == "reserved"
    assert "are in use" in site.refusal("snowflake", "new")
    assert "Reverse the migration" in site.refusal("snowflake_lease", "release", 7)
    site.snowflake(EPOCH="2010-01-01T00:00Z")
    assert "old layout" in site.refusal("snowflake", "change-layout", "--noinput")
    site.snowflake(EPOCH=None)

    # As after a clock that was two seconds ahead.
    sql("SELECT snowflake_next_id()")
    sql(
        "SELECT setval('snowflake_next_id_slots', nextval('snowflake_next_id_slots') + 2000 * 4096)"
    )
    ((last,),) = sql("SELECT snowflake_next_id()")
    site.manage("migrate", "app", "zero")
    assert sql("SELECT proname FROM pg_proc WHERE proname LIKE 'snowflake%'") == []
    assert site.leases()[7]["state"] != "reserved"
    site.manage("migrate")
    assert sql("SELECT snowflake_next_id()")[0][0] > last


def test_it_starts_after_a_live_holders_window(site, sql):
    site.snowflake(LEASE_POOL="7")
    holder = site.process()
    holder(next_id)
    window_end = site.leases()[7]["expires_at"]
    install(site)
    assert sql("SELECT snowflake_next_id()")[0][0] >= Layout().min_id(window_end)


@pytest.mark.parametrize("arguments", [{"worker_id": 7}, {"shard": 5, "layout": "instagram"}])
def test_a_second_function_for_a_tenant_or_database_is_refused(site, sql, new_database, arguments):
    sql("CREATE SCHEMA tenant")
    tenant = site.database | {"OPTIONS": {"options": "-c search_path=tenant"}}
    other = new_database("postgresql")
    site.settings(DATABASES={"default": site.database, "tenant": tenant, "other": other})
    install(site, **arguments)
    for alias in ("tenant", "other"):
        refusal = site.refusal("migrate", "--database", alias)
        assert "is already reserved" in refusal
        assert 'schema="public"' in refusal

    site.migration("0001_initial", CreateIdFunction(**arguments, schema="public"))
    site.manage("migrate", "--database", "tenant")  # The cure.
    release = ["7"] if "worker_id" in arguments else ["5", "--shard"]
    site.manage("snowflake_lease", "release", *release, "--force")
    site.manage("migrate", "--database", "other")


@pytest.mark.parametrize(
    ("arguments", "layout"),
    [
        ({"worker_id": 1022}, Layout()),
        ({"shard": 8191, "layout": "instagram"}, Layout.preset("instagram")),
        ({"worker_id": 9, "layout": "sonyflake"}, Layout.preset("sonyflake")),
        ({"worker_id": 3, "shard": 2047, "layout": "sharded"}, Layout.preset("sharded")),
        ({"layout": "mastodon"}, Layout.preset("mastodon")),
    ],
)
def test_sql_and_python_decode_alike(site, sql, arguments, layout):
    site.migration("0001_initial", CreateIdFunction("ids", schema="lib", **arguments))
    site.manage("migrate")
    sql(f"ALTER DATABASE {site.database['NAME']} SET TimeZone = 'Asia/Seoul'")
    sql("CREATE TABLE t AS SELECT lib.ids() id FROM generate_series(1, 600)")
    rows = sql("""
        SELECT id, lib.ids_created_at(id), lib.ids_worker_id(id), lib.ids_sequence(id),
            lib.ids_shard(id) FROM t
    """)
    parts = [layout.decode(row[0]) for row in rows]
    assert rows == [(p.id, p.created_at, p.worker_id, p.sequence, p.shard) for p in parts]
    assert [row[0] for row in rows] == sorted({row[0] for row in rows})
    assert {(p.worker_id, p.shard) for p in parts} == {
        (arguments.get("worker_id", 0), arguments.get("shard", 0))
    }


def test_past_a_ticks_capacity_and_after_cancelled_statements(site, postgresql, sql):
    site.snowflake(LAYOUT=TINY)
    install(site)

    def issue(_):
        ids = []
        with closing(postgresql.connect(site.database["NAME"])) as connection:
            for _ in range(5):
                with pytest.raises(psycopg.errors.QueryCanceled):
                    connection.execute(
                        "SET LOCAL statement_timeout = 15; "
                        "SELECT snowflake_next_id() FROM generate_series(1, 1000)"
                    )
                ids += connection.execute("SELECT snowflake_next_id() FROM generate_series(1, 20)")
        return ids

    with ThreadPoolExecutor(4) as threads:
        ids = [id_ for rows in threads.map(issue, range(4)) for (id_,) in rows]
    assert len(set(ids)) == 400
    assert TINY.decode(max(ids)).created_at.timestamp() < time.time() + 0.02  # It never ran ahead.


def test_an_open_transaction_holds_nobody_up(site, postgresql, sql):
    install(site)
    with closing(postgresql.connect(site.database["NAME"])) as idle:
        idle.execute("BEGIN; INSERT INTO app_post (title) VALUES ('open')")
        held = f"locktype = 'advisory' AND pid = {idle.info.backend_pid}"
        assert sql(f"SELECT count(*) FROM pg_locks WHERE {held}") == [(0,)]
        sql("SET lock_timeout = 2000; INSERT INTO app_post (title) VALUES ('other')")
        assert sql("SELECT title FROM app_post") == [("other",)]


def test_it_needs_no_superuser_and_callers_need_no_grant(site, sql):
    name = site.database["NAME"]
    sql(f"CREATE ROLE {name}_owner LOGIN PASSWORD 'p'; CREATE ROLE {name}_app")
    sql(f"GRANT CREATE ON SCHEMA public TO {name}_owner")
    site.use(site.database | {"USER": f"{name}_owner", "PASSWORD": "p"})
    install(site)
    sql(f"GRANT INSERT ON app_post TO {name}_app")
    sql(f"SET ROLE {name}_app; INSERT INTO app_post (title) VALUES ('')")
    assert decode(sql("SELECT id FROM app_post")[0][0]).worker_id == 7


def test_sqlmigrate_shows_it_and_reserves_nothing(site, sql):
    site.migration("0001_initial", CreateIdFunction(worker_id=7), CREATE_POST)
    script = site.manage("sqlmigrate", "app", "0001")
    assert site.leases() == {}
    sql(script)
    assert decode(sql("SELECT snowflake_next_id()")[0][0]).worker_id == 7
    sql(site.manage("sqlmigrate", "app", "0001", "--backwards"))
    assert sql("SELECT to_regproc('snowflake_next_id')") == [(None,)]


def test_adding_a_column_gives_each_row_its_own_id(site, sql):
    install(site)
    sql("INSERT INTO app_post (title) SELECT '' FROM generate_series(1, 50)")
    field = SnowflakeField(primary_key=False, unique=True, db_default=NextId())
    site.migration("0002_code", migrations.AddField("post", "code", field))
    site.manage("migrate")
    assert sql("SELECT count(DISTINCT code) FROM app_post") == [(50,)]


@on("sqlite", "mariadb", "mysql")
def test_other_databases_migrate_and_run(site):
    install(site)
    process = site.process()

    def scenario():
        post = app.Post()
        id_ = post.id
        post.save()
        return app.Post.objects.get().id == id_

    assert process(scenario)
    with pytest.raises(RemoteError, match=r"IntegrityError|cannot be null"):
        process(lambda: connection.cursor().execute("INSERT INTO app_post (title) VALUES ('')"))
    site.manage("migrate", "app", "zero")


def test_arguments_that_do_not_fit(site, sql):
    site.snowflake(WORKER_ID=3)
    sql("CREATE FUNCTION mine() RETURNS int LANGUAGE sql AS 'SELECT 1'")
    sql("CREATE FUNCTION newer() RETURNS int LANGUAGE sql AS 'SELECT 1'")
    sql("COMMENT ON FUNCTION newer() IS 'django_snowflake format 12; worker 1'")
    process = site.process()

    def create(arguments):
        with connection.schema_editor() as editor:
            CreateIdFunction(**arguments).database_forwards("app", editor, None, None)

    for arguments, cause in [
        ({}, "needs a worker_id from 0 to 1022"),
        ({"worker_id": 1023}, "from 0 to 1022, not 1023"),
        ({"worker_id": 3}, "this host's WORKER_ID"),
        ({"worker_id": 1, "shard": 1}, "no bits for a shard"),
        ({"layout": "instagram"}, "needs a shard from 0 to 8191"),
        ({"name": "x; DROP", "worker_id": 1}, "is not a name"),
        ({"worker_id": 1, "schema": 'a"b'}, "is not a schema's name"),
        ({"name": "mine", "worker_id": 1}, "some other function"),
        ({"name": "newer", "worker_id": 1}, "format 12.*Upgrade"),
    ]:
        with pytest.raises(RemoteError, match=cause):
            process(create, arguments)
    assert site.leases() == {}


def test_an_engine_that_cannot_have_the_function_says_so(site):
    site.write("exotic/__init__.py", "")
    site.install("exotic/base.py", "exotic_backend")
    site.use(sqlite(site.folder / "db") | {"ENGINE": "exotic"})
    site.snowflake(WORKER_ID=1)
    site.models("database_default")
    for operation, name in [
        (CreateIdFunction(worker_id=7), "CreateIdFunction"),
        (CREATE_POST, "NextId()"),
    ]:
        site.migration("0001_initial", operation)
        assert f"{name} needs PostgreSQL" in site.refusal("migrate")
