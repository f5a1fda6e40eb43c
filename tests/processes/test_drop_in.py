"""Adopting SnowflakeAutoField, and the checks that look out for a project which does."""

import re
from datetime import UTC, datetime
from itertools import chain

import pytest
from django.db import connection, migrations, models

from django_snowflake import decode
from django_snowflake.fields import SnowflakeField
from django_snowflake.operations import BackdateIds, backdated_id
from django_snowflake.postgres import CreateIdFunction
from tests.conftest import on
from tests.support.blog import (
    AUTO_FIELD,
    BIG_AUTO_FIELD,
    INTACT,
    change,
    fill,
    ids_by_title,
    relations,
)
from tests.support.process import together
from tests.support.remote import app
from tests.support.row_writers import await_more_rows, start_writing, stop_writing


@pytest.fixture
def blog(site):
    """A project on BigAutoField, with rows."""
    change(site, early=False)
    site.manage("migrate")
    site.process()(fill)
    return site


def names(output, code):
    """The places that the messages of one check name, and how many they count."""
    found = re.findall(
        rf"django_snowflake.{code}\).*? \((\d+)\): (.*?)(?: and \d+ more.*)?\.$", output, re.M
    )
    return sum(int(count) for count, _ in found), {
        n for _, listed in found for n in listed.split(", ")
    }


@on("postgresql")
@pytest.mark.slow
def test_a_live_project_adopts_it_and_its_admin_shows_the_times(blog):
    blog.with_admin("blog_admin_urls")
    blog.manage("migrate")
    old = blog.processes(2)
    together(old, start_writing)
    await_more_rows(old)

    blog.adopt()
    assert "No changes detected" in blog.manage("makemigrations")
    assert "No migrations to apply" in blog.manage("migrate")
    new = blog.processes(2)
    together(new, start_writing)
    await_more_rows(old + new)
    counted, issued = (list(chain(*together(writers, stop_writing))) for writers in (old, new))
    assert sorted(counted) == list(range(3, len(counted) + 3))
    assert min(issued) > 10**18
    assert new[0](lambda: app.Post.objects.count()) == 2 + len(counted) + len(issued)

    def admin_rows():
        from django.contrib.auth.models import User
        from django.test import Client

        client = Client()
        client.force_login(User.objects.create_superuser("admin"))
        pages = (client.get("/admin/app/post/", {"q": pk}).text for pk in (max(issued), 1))
        return [re.search('"field-snowflake_created_at">(.*?)</td>', page)[1] for page in pages]

    newest, first = new[0](admin_rows)
    assert f"{decode(max(issued)).created_at:%-d, %Y}" in newest
    assert first == "-"


@on()
def test_the_counter_stays_and_removing_the_line_goes_back_to_it(blog, vendor):
    blog.settings(
        DEFAULT_AUTO_FIELD=AUTO_FIELD, INSTALLED_APPS=["django.contrib.contenttypes", "app"]
    )
    assert blog.refusal("check").count("E003") == 1
    snowflake = blog.process()(lambda: app.Post.objects.create().id)
    blog.settings(DEFAULT_AUTO_FIELD=BIG_AUTO_FIELD)
    assert "No changes detected" in blog.manage("makemigrations")
    counted = blog.process()(lambda: app.Post.objects.create().id)
    assert counted == (3 if vendor == "postgresql" else snowflake + 1)


@on()
@pytest.mark.slow
def test_backdating(blog):
    blog.next_migration(BackdateIds("post", "written", also=["app.Vote.post_number"]))
    assert "is a counter" in blog.refusal("migrate")
    blog.adopt()
    blog.manage("migrate")
    process = blog.process()
    assert process(relations) == INTACT
    first = process(ids_by_title)["first"]
    assert decode(first).created_at == datetime(2020, 1, 1, 0, 0, 9, 500_000, UTC)
    assert process(lambda: backdated_id(app.Post, 1)) == first


@on("postgresql", "mariadb", "mysql")
@pytest.mark.slow
def test_each_narrow_column_is_named_and_the_cure_can_be_run(site):
    site.settings(
        INSTALLED_APPS=["django.contrib.contenttypes", "django_snowflake", "app"],
        DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    )
    site.models("shop")
    site.manage("makemigrations", "app")
    site.manage("migrate")
    site.process()(lambda: app.Flag.objects.create(target=app.SpecialOffer.objects.create()))
    site.adopt()
    generic = {"app_like.object_id", "app_flag.object_id"}
    narrow = generic | {
        *(f"app_{name}.id" for name in ("like", "flag", "unused", "specialoffer", "discount")),
        *(f"app_specialoffer_similar.{end}_specialoffer_id" for end in ("from", "to")),
        "app_discount.buyer_id",
    }
    output = site.refusal("check", "--database", "default")
    for messages in (output, site.refusal("migrate")):
        count, shown = names(messages, "E010")
        assert (count, len(shown), messages.count("E010")) == (len(narrow), 7, 2)
    listed = re.findall(
        r"Problem: These columns in .*?\): (.*?)\. ", site.refusal("snowflake", "doctor")
    )
    assert set(", ".join(listed).split(", ")) == narrow
    assert {name.split(".")[2] for name in names(output, "W006")[1]} == {
        "last_buyer_id",
        "offer_id",
    }
    assert "app.Unused.object_id" in names(output, "W003")[1]

    site.manage("makemigrations")
    assert "Take two deploys" in site.refusal("migrate")
    site.settings(DEFAULT_AUTO_FIELD=BIG_AUTO_FIELD)
    site.manage("migrate")
    site.adopt()
    assert names(site.refusal("migrate"), "E010")[1] == generic
    # The key of a many-to-many table is still 32 bits wide, and so has to go on counting.
    site.process()(lambda: (offer := app.SpecialOffer.objects.create()).similar.add(offer))


@on("postgresql", "mariadb", "mysql")
@pytest.mark.slow
def test_a_column_that_migrations_take_for_wide_is_named_with_its_cure(blog, vendor, request):
    def sql(statement):
        request.getfixturevalue(vendor).sql(statement, blog.database["NAME"])

    narrowing = "ALTER {} TYPE int" if vendor == "postgresql" else "MODIFY {} int"
    sql(f"ALTER TABLE app_vote {narrowing.format('id')}")
    sql(f"ALTER TABLE app_like {narrowing.format('object_id')}")
    blog.adopt()
    assert "No changes detected" in blog.manage("makemigrations")
    output = blog.refusal("migrate")
    assert names(output, "E010")[1] == {"app_vote.id", "app_like.object_id"}
    blog.settings(DEFAULT_AUTO_FIELD=BIG_AUTO_FIELD)
    if vendor == "postgresql":
        blog.manage("snowflake", "widen", "--noinput")
    else:
        blog.next_migration(migrations.RunSQL(re.findall(r"(ALTER TABLE .*?)[.;]", output)))
    blog.manage("migrate")
    blog.adopt()
    assert "no issues" in blog.manage("check", "--database", "default")


@on()
@pytest.mark.parametrize("key", ["auto", "early"])
def test_giving_a_key_the_databases_default(site, vendor, key):
    site.models("declared_auto_field")
    site.settings(KEY=key, HAS_DEFAULT=False)
    site.manage("makemigrations", "app")
    site.next_migration(CreateIdFunction(worker_id=7))
    site.settings(HAS_DEFAULT=True)
    site.manage("makemigrations")
    site.manage("migrate")
    assert "No changes detected" in site.manage("makemigrations")

    @site.process()
    def _():
        assert (app.Post().pk is None) == (key == "auto")
        post = app.Post.objects.create()
        assert app.Post.objects.get().decoded_id == decode(post.pk)
        if key == "auto":
            app.Post(pk=post.pk, title="updated").save()
            assert app.Post.objects.get().title == "updated"
        if vendor == "postgresql":
            connection.cursor().execute("INSERT INTO app_post (title) VALUES ('raw')")
            assert app.Post.objects.get(title="raw").decoded_id.worker_id == 7


@on()
@pytest.mark.slow
def test_becoming_a_snowflake_model_without_touching_the_table(blog, vendor):
    """As the adoption guide says: the generated operations become state operations."""
    blog.process()(lambda: connection.cursor().execute("CREATE VIEW v AS SELECT id FROM app_post"))
    writers = blog.processes(2 if vendor == "postgresql" else 0)
    together(writers, start_writing)
    blog.settings(BLOG=blog.setting("BLOG") | {"early": True})
    key = SnowflakeField(serialize=False, verbose_name="ID")
    generated = [migrations.AlterField(name, "id", key) for name in ("post", "tag")]
    blog.next_migration(migrations.SeparateDatabaseAndState(state_operations=generated))
    assert "No changes detected" in blog.manage("makemigrations")
    assert not re.search("ALTER|CREATE|DROP", blog.manage("sqlmigrate", "app", "0002"))
    blog.manage("migrate")
    await_more_rows(writers)
    together(writers, stop_writing)
    assert blog.process()(lambda: app.Poll.objects.create(parent_id=1).id) > 10**18


@on("postgresql")
def test_a_value_out_of_range_with_server_side_binding(site):
    site.use(site.database | {"OPTIONS": {"server_side_binding": True}})
    site.models("thread")
    site.migrate()

    @site.process()
    def _():
        posts, huge = app.Post.objects, 2**63
        posts.create(id=1, parent_id=1)
        for name in ("id", "parent"):
            for lookup, value in [
                ("exact", huge),
                ("gte", huge),
                ("lt", -huge - 1),
                ("in", [huge]),
            ]:
                assert not posts.filter(**{f"{name}__{lookup}": value})
            assert posts.filter(models.Q((f"{name}__lt", huge)), id__range=(0, huge)).count() == 1


def test_a_mistyped_link_is_left_to_djangos_own_check(site):
    site.models("mistyped_link")
    assert set(re.findall(r"\((\w+\.E\d+)\)", site.refusal("check"))) == {
        "fields.E300",
        "fields.E307",
    }


def test_a_setting_that_every_app_overrides_is_warned_of(site):
    site.models("plain")
    site.adopt()
    assert "no issues" in site.manage("check")
    site.install("app/apps.py", "counting_app")
    assert "W012" in site.try_manage("check").stderr


@on("postgresql")
@pytest.mark.slow
def test_keep_counting_leaves_apps_and_models_as_they_are(site):
    site.settings(
        INSTALLED_APPS=["django.contrib.contenttypes", "django_snowflake", "app"],
        DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    )
    site.models("shop")
    site.manage("makemigrations", "app")
    site.manage("migrate")
    site.adopt()
    site.snowflake(KEEP_COUNTING={"app": "AutoField"})
    assert "No changes detected" in site.manage("makemigrations")
    assert "no issues" in site.manage("check", "--database", "default")
    site.snowflake(KEEP_COUNTING={"app.specialOffer": "django.db.models.AutoField"})
    assert "specialoffer" not in site.manage("makemigrations")
    site.try_manage("migrate")
    made = site.process()(
        lambda: [(offer := app.SpecialOffer.objects.create()).pk, offer.likes.create().pk]
    )
    assert (made[0], made[1] > 10**18) == (1, True)
    site.snowflake(KEEP_COUNTING={"app.SpecialOfer": "AutoField"})
    assert "Did you mean 'app.specialoffer'?" in site.refusal("check")
    site.snowflake(KEEP_COUNTING={"app": "UUIDField"})
    assert "is not AutoField" in site.refusal("check")


@on("postgresql")
@pytest.mark.slow
def test_a_generic_key_is_an_error_while_its_model_is_narrow(site, postgresql):
    site.settings(
        INSTALLED_APPS=["django.contrib.contenttypes", "taggit", "django_snowflake", "app"]
    )
    site.models("narrow_generic_keys")
    site.manage("makemigrations", "app")
    site.manage("migrate", "--skip-checks")
    postgresql.sql(
        "ALTER TABLE taggit_taggeditem ALTER object_id TYPE bigint", site.database["NAME"]
    )
    output = site.refusal("check", "--database", "default")
    assert names(output, "E010")[1] == {"taggit_taggeditem.object_id"}


@on("postgresql")
@pytest.mark.slow
def test_a_generic_key_of_text_goes_by_its_column_alone(site, postgresql):
    change(site, early=True, object_id="short")
    site.manage("migrate")
    site.process()(fill, 1, 2)
    assert "E010" in site.refusal("check", "--database", "default")
    postgresql.sql("ALTER TABLE app_like ALTER object_id TYPE varchar(32)", site.database["NAME"])
    site.manage("check", "--database", "default")


@on("postgresql", "mariadb", "mysql")
@pytest.mark.slow
def test_the_doctor_names_counters_that_run_out_and_keys_that_are_still_large(
    blog, vendor, request
):
    def sql(*statements):
        for statement in statements:
            request.getfixturevalue(vendor).sql(statement, blog.database["NAME"])

    assert "No problems" in blog.manage("snowflake", "doctor")
    if vendor == "postgresql":
        sql("ALTER TABLE app_post_tags ALTER id TYPE int")
        sql("SELECT setval('app_post_tags_id_seq', 2147480000)")
    else:
        sql("ALTER TABLE app_post_tags MODIFY id int AUTO_INCREMENT, AUTO_INCREMENT = 2147480001")
    sql(f"INSERT INTO app_tag VALUES ({2**60})")
    output = blog.refusal("snowflake", "doctor")
    assert "app_post_tags.id in 'default' has reached 2,147,480,000 of 2,147,483,647" in output
    assert "JavaScript would round: app_tag." in output


@on("postgresql")
def test_the_doctor_names_a_uuid_column_under_a_snowflake_field(site, postgresql):
    postgresql.sql("CREATE TABLE app_post (id uuid PRIMARY KEY, title text)", site.database["NAME"])
    assert "app_post.id in 'default' is a UUIDField" in site.refusal("snowflake", "doctor")


def test_a_package_that_inserts_by_itself_is_warned_of(site):
    site.models("declared_auto_field")
    site.settings(KEY="auto", HAS_DEFAULT=False)
    site.write("pgbulk/__init__.py", "")
    assert names(site.try_manage("check").stderr, "W014") == (1, {"app.Post"})
    site.settings(HAS_DEFAULT=True)
    assert "no issues" in site.manage("check")
