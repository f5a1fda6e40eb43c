"""Adopting snowflake keys in a project that already has data."""

import sys
from datetime import datetime, timedelta

import pytest
from django.apps import apps
from django.core.management import call_command
from django.db import connection, migrations, models

from django_snowflake import Layout, decode
from django_snowflake.fields import SnowflakeField
from django_snowflake.operations import BackdateIds, FillIds, backdated_id
from tests.conftest import on
from tests.support.blog import INTACT, change, fill, ids_by_title, relations
from tests.support.hosted import limited_role
from tests.support.process import RemoteError, together
from tests.support.remote import app, kept
from tests.support.servers import wait_for


def migrate(*args):
    call_command("migrate", *args)


@on()
@pytest.mark.parametrize("auto_field", ["AutoField", "BigAutoField"])
def test_plain_migrations_keep_everything_and_can_go_back(site, auto_field):
    site.settings(DEFAULT_AUTO_FIELD=f"django.db.models.{auto_field}")
    change(site, early=False)
    old = site.process()
    old(migrate)
    old(fill)
    change(site, early=True)
    new = site.process()
    new(migrate)
    assert (new(relations), new(ids_by_title)) == (INTACT, {"first": 1, "poll": 2})

    def scenario():
        kept.poll = app.Poll.objects.create(title="new", parent_id=1)
        kept.poll.tags.add(app.Tag.objects.create())
        app.Vote.objects.create(poll=kept.poll, post_number=0).delete()
        return app.Post.objects.latest("id").title, kept.poll.id

    newest = new(scenario)
    assert newest[0] == "new"

    if auto_field == "AutoField":  # Its column is too narrow for the new rows.

        @new
        def _():
            kept.poll.tags.all().delete()
            kept.poll.delete()

    new(migrate, "app", "0001")

    def highest_id():
        connection.close()
        return app.Post.objects.latest("id").id

    highest = old(highest_id)
    assert (
        old(lambda: app.Post.objects.create().id)
        > highest
        == (2 if auto_field == "AutoField" else newest[1])
    )
    assert old(relations) == INTACT


@on("postgresql")
@pytest.mark.slow
def test_a_rolling_deploy_with_old_and_new_code_writing_at_once(site):
    change(site, early=False)
    old = site.process()
    old(migrate)
    change(site, early=True)
    new = site.process()
    counted, issued = together(
        [old, new], lambda: [app.Poll.objects.create().id for _ in range(150)]
    )
    assert counted == list(range(1, 151))
    new(migrate)
    assert (
        new(lambda: list(app.Poll.objects.order_by("id").values_list("id", flat=True)))
        == counted + issued
    )


@on()
@pytest.mark.slow
def test_adding_a_column_to_a_populated_table(site):
    change(site, early=False)
    site.migrate()
    site.process()(lambda: app.Post.objects.bulk_create(app.Post() for _ in range(250)) and None)

    change(site, early=False, code={})
    assert "would give them all the same one" in site.refusal("migrate")
    next(site.folder.glob("app/migrations/0002*")).unlink()

    change(site, early=False, code={"null": True, "unique": True})
    site.next_migration(FillIds("post", "code", batch_size=100), atomic=False)
    process = site.process()

    def scenario():
        def fail_late(execute, sql, params, many, context):
            if many and app.Post.objects.filter(code=None).count() == 50:
                raise RuntimeError("cut short")
            return execute(sql, params, many, context)

        with connection.execute_wrapper(fail_late):
            migrate()

    with pytest.raises(RemoteError, match="cut short"):
        process(scenario)

    def codes():
        return list(app.Post.objects.order_by("id").values_list("code", flat=True))

    partial = process(codes)
    assert partial.count(None) == 50

    change(site, early=False, code={"unique": True})
    assert "app.Post.code: 50 of 50 rows filled" in site.manage("migrate")
    filled = process(codes)
    assert filled[:200] == partial[:200]
    assert filled == sorted(set(filled))


@on()
def test_filling_a_model_with_a_composite_key(site):
    site.models("plain")
    key = [("tenant", models.IntegerField()), ("uuid", models.UUIDField())]
    fields = [("pk", models.CompositePrimaryKey("tenant", "uuid")), *key]
    code = SnowflakeField(primary_key=False, null=True, unique=True)
    rows = ", ".join(f"({n % 3}, '{n:032}')" for n in range(7))
    site.migration(
        "0001_initial",
        migrations.CreateModel("Line", [*fields, ("code", code)]),
        migrations.RunSQL(f"INSERT INTO app_line (tenant, uuid) VALUES {rows}"),
        FillIds("line", "code", batch_size=2),
    )
    assert "7 of 7 rows filled" in site.manage("migrate")

    def codes():
        with connection.cursor() as cursor:
            cursor.execute("SELECT code FROM app_line ORDER BY tenant, uuid")
            return [code for (code,) in cursor.fetchall()]

    filled = site.process()(codes)
    assert (len(filled), filled) == (7, sorted(set(filled)))


def test_filling_is_silent_at_verbosity_0(site):
    change(site, early=False)
    site.migrate()
    site.process()(lambda: app.Post.objects.create().pk)
    change(site, early=False, code={"null": True})
    site.next_migration(FillIds("post", "code"))
    assert site.manage("migrate", "--verbosity", 0) == ""
    assert site.process()(lambda: app.Post.objects.get().code) > 10**18


@on()
@pytest.mark.parametrize("object_id", ["big", "text"])
def test_backdating_rewrites_every_reference_and_can_go_back(site, object_id):
    change(site, early=True, object_id=object_id)
    process = site.process()
    process(migrate)
    process(fill, 1, 2)
    live = process(lambda: app.Post.objects.create(title="live").id)
    site.next_migration(BackdateIds("post", "written", also=["app.Vote.post_number"]))
    process(migrate)
    ids = {
        title: Layout().compose(f"2020-01-01T00:00:{time}Z", worker_id=1023, sequence=1)
        for title, time in (("first", "09.5"), ("poll", "02"))
    }
    assert (process(relations), process(ids_by_title)) == (INTACT, ids | {"live": live})

    assert process(lambda: (backdated_id(app.Poll, "2"), backdated_id(app.Post, 3))) == [
        ids["poll"],
        None,
    ]

    process(migrate, "app", "0001")
    assert (process(relations), process(ids_by_title)) == (
        INTACT,
        {"first": 1, "poll": 2, "live": live},
    )


@on()
@pytest.mark.parametrize("use_tz", [True, False])
def test_backdating_spills_over_full_ticks_and_around_taken_ids(site, use_tz):
    layout = Layout(sequence_bits=2, tick_ms=10, order=("sequence", "worker"), epoch=1500000000003)
    site.snowflake(LAYOUT=layout)
    site.settings(USE_TZ=use_tz, TIME_ZONE="America/Halifax")
    change(site, early=True)
    start = datetime.fromisoformat("2020-06-01T00:00:00.003-03:00")

    def slot(number):
        moment = start + timedelta(milliseconds=number // 4 * 10)
        return layout.compose(moment, worker_id=1023, sequence=number % 4)

    taken = [slot(n) for n in (0, 2, 3, 4, 7, 12, 13, 41)]
    offsets = [100, 9, 0, 0, 0, 0, 0, 10, 30, 100, 29]  # In ms, for the rows 1, 2, 3 and so on.
    process = site.process()
    process(migrate)

    @process
    def _():
        first = start if use_tz else start.replace(tzinfo=None)
        for id_, ms in enumerate(offsets, 1):
            app.Post.objects.create(id=id_, title=id_, written=first + timedelta(milliseconds=ms))
        app.Post.objects.bulk_create(app.Post(id=id_, title="taken") for id_ in taken)

    site.next_migration(BackdateIds("post", "written"))
    process(migrate)
    ids = process(ids_by_title)
    in_time_order = [ids[str(row)] for row in (3, 4, 5, 6, 7, 2, 8, 11, 9, 1, 10)]
    assert in_time_order == [slot(n) for n in (1, 5, 6, 8, 9, 10, 11, 14, 15, 40, 42)]


@on()
def test_backdating_refuses_up_front_or_changes_nothing(site):
    change(site, early=True, object_id="small")
    site.next_migration(BackdateIds("post", "written"))
    process = site.process()
    process(migrate, "app", "0001")

    @process
    def _():
        kept.times = [None] * 12 + ["2001-01-01T00:00Z", "2999-01-01T00:00Z", "2020-01-01T00:00Z"]
        posts = app.Post.objects.bulk_create(
            app.Post(id=n, written=t) for n, t in enumerate(kept.times, 1)
        )
        app.Like.objects.create(target=posts[0])
        app.Vote.objects.create(poll=app.Poll.objects.create(post_ptr_id=1), post_number=1)

    named = (
        "NULL in the rows 1, 2, .*10 and 2 more; "
        ".* early for the layout in the rows 13; .* future in the rows 14"
    )
    with pytest.raises(RemoteError, match=named):
        process(migrate)
    process(lambda: app.Post.objects.update(written=kept.times[-1]))
    with pytest.raises(RemoteError, match=r"app.Like.object_id cannot hold"):
        process(migrate)
    process(lambda: app.Like.objects.all().delete())

    def scenario():
        def fail_last(execute, sql, params, many, context):
            if sql.startswith("UPDATE") and "app_vote" in sql:
                raise RuntimeError("cut short")
            return execute(sql, params, many, context)

        with connection.execute_wrapper(fail_last):
            migrate()

    with pytest.raises(RemoteError, match="cut short"):
        process(scenario)
    assert process(lambda: app.Post.objects.latest("id").id) == 15
    process(migrate)
    assert decode(process(lambda: app.Post.objects.earliest("id").id)).created_at.year == 2020


def test_operations_that_are_pointed_at_the_wrong_thing(site):
    change(site, early=True)
    process = site.process()
    for operation, cause in [
        (BackdateIds("poll", "written"), "name the parent model"),
        (BackdateIds("post", "title"), "no DateTimeField named title"),
        (BackdateIds("post", "written", also=["app.Vote.nope"]), "no field app.Vote.nope"),
        (FillIds("post", "title"), "issues no IDs"),
    ]:
        site.next_migration(operation)

        def scenario():
            sys.modules.pop("app.migrations.0002_step", None)
            migrate()

        with pytest.raises(RemoteError, match=cause):
            process(scenario)
        (site.folder / "app/migrations/0002_step.py").unlink()
    with pytest.raises(ValueError, match="at least 1"):
        FillIds("post", "id", batch_size=0)


@on("sqlite", "postgresql")
@pytest.mark.slow
def test_backdating_reaches_apps_that_its_migration_does_not_depend_on(site):
    change(site, early=True)
    site.write("unmigrated/__init__.py", "")
    site.install("unmigrated/models.py", "models/mention")
    site.install("zone/models.py", "models/mention")
    site.write("zone/__init__.py", "")
    site.with_admin("blog_admin_urls", "unmigrated", "zone")
    site.manage("makemigrations", "zone")
    site.migrate()

    @site.process()
    def _():
        from django.contrib.admin.models import ADDITION, LogEntry
        from django.contrib.auth.models import User

        fill(1, 2)
        LogEntry.objects.log_actions(
            User.objects.create().pk, app.Post.objects.filter(pk=1), ADDITION
        )
        for label in ("unmigrated", "zone"):
            apps.get_model(label, "Mention").objects.create(post_id=1)

    def references():
        mentions = [apps.get_model(label, "Mention") for label in ("unmigrated", "zone")]
        logged = int(apps.get_model("admin.LogEntry").objects.get().object_id)
        return [logged, *(model.objects.get().post_id for model in mentions)]

    site.next_migration(BackdateIds("post", "written"))
    site.manage("migrate")
    process = site.process()
    assert process(references) == [process(ids_by_title)["first"]] * 3 != [1] * 3
    site.manage("migrate", "app", "0001")
    assert process(references) == [1] * 3


@on("postgresql")
@pytest.mark.slow
def test_filling_reads_each_index_entry_a_few_times_at_most(site, postgresql):
    def sql(statement):
        return postgresql.sql(statement, site.database["NAME"])

    change(site, early=False)
    site.migrate()
    sql("ALTER TABLE app_post SET (autovacuum_enabled = off)")
    sql("INSERT INTO app_post (title) SELECT '' FROM generate_series(1, 20000)")
    change(site, early=False, code={"null": True, "unique": True})
    site.next_migration(FillIds("post", "code", batch_size=200), atomic=False)
    site.manage("migrate")
    statistics = "SELECT n_tup_upd FROM pg_stat_user_tables WHERE relname = 'app_post'"
    wait_for(lambda: sql(statistics) == [(20000,)])
    read = "SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = 'app_post'"
    assert sql(read)[0][0] + sql(statistics.replace("n_tup_upd", "seq_tup_read"))[0][0] < 200_000


@on("postgresql")
@pytest.mark.parametrize("operation", [FillIds("post", "code"), BackdateIds("post", "written")])
def test_an_operation_refuses_a_table_whose_rows_a_policy_hides(site, postgresql, operation):
    change(site, early=True, code={"null": True})
    site.manage("migrate")
    site.process()(fill, 1, 2)
    site.use(limited_role(postgresql, site.database))
    postgresql.sql(
        "GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO PUBLIC; "
        "ALTER TABLE app_post ENABLE ROW LEVEL SECURITY",
        site.database["NAME"],
    )
    site.next_migration(operation)
    assert "row-level security can hide rows" in site.refusal("migrate")
