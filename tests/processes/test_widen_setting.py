"""SNOWFLAKE["WIDEN"], on django-taggit's 32-bit object_id and on a package of the test's own."""

import json
import re
import time

import pytest
from django.core.management import call_command
from django.db import connection, migrations, models, transaction
from django.forms import modelform_factory
from django.test.utils import CaptureQueriesContext

from django_snowflake.checks.stored_values import check_stored_values
from tests.conftest import on
from tests.support.hosted import limited_role
from tests.support.remote import app
from tests.support.servers import wait_for

TAGGIT = "taggit.TaggedItem.object_id"
servers = on("postgresql", "mariadb", "mysql")


@pytest.fixture
def tagged(site):
    site.settings(
        INSTALLED_APPS=["django.contrib.contenttypes", "taggit", "django_snowflake", "app"]
    )
    site.models("tagged")
    site.manage("makemigrations", "app")
    return site


def tag_a_post():
    from taggit.models import TaggedItem

    post = app.Post.objects.create()
    post.tags.add("snow")
    item = TaggedItem.objects.get(object_id=post.pk)
    item.full_clean()
    assert modelform_factory(TaggedItem, fields=["object_id"])({"object_id": post.pk}).is_valid()
    other = app.Post.objects.create()
    item.pk, item.object_id = None, other.pk
    TaggedItem.objects.bulk_create([item])
    assert set(app.Post.objects.filter(tags__name="snow")) == {post, other}
    return post.pk > 2**32


@servers
def test_the_first_migrate_prints_the_setting_and_that_is_all_it_takes(tagged):
    tagged.adopt()
    output = tagged.refusal("migrate")
    assert tagged.process()(lambda: connection.introspection.table_names()) == []
    pasted = json.loads("{" + re.search(r'"WIDEN": \[.*\]', output)[0] + "}")
    assert pasted == {"WIDEN": [TAGGIT]}
    tagged.snowflake(**pasted)
    tagged.manage("migrate")
    tagged.manage("makemigrations", "--check")
    assert "no issues" in tagged.manage("check", "--database", "default")
    assert tagged.process()(tag_a_post)


@on()
def test_migrate_widens_a_small_table_that_exists(tagged, vendor):
    tagged.manage("migrate")
    tagged.process()(lambda: app.Post.objects.create().tags.add("old"))
    tagged.snowflake(WIDEN=f" {TAGGIT},")
    warning = tagged.try_manage("check", "--database", "default").stderr
    assert ("Run migrate, which widens them" in warning) == (vendor != "sqlite")
    tagged.manage("migrate")
    tagged.adopt()
    assert "no issues" in tagged.manage("check", "--database", "default")
    assert tagged.process()(tag_a_post)
    assert tagged.process()(lambda: app.Post.objects.get(tags__name="old").pk) == 1


@on("postgresql")
@pytest.mark.slow
def test_a_large_table_is_left_to_the_command(tagged, postgresql):
    tagged.manage("migrate")
    tagged.process()(lambda: app.Post.objects.create().tags.add("old"))
    postgresql.sql(
        "INSERT INTO taggit_taggeditem (object_id, content_type_id, tag_id) SELECT n, "
        "content_type_id, tag_id FROM taggit_taggeditem, generate_series(2, 10000) n",
        tagged.database["NAME"],
    )
    tagged.snowflake(WIDEN=[TAGGIT])
    assert "snowflake widen" in tagged.try_manage("migrate").stderr
    tagged.adopt()
    assert "E010" in tagged.refusal("migrate")
    tagged.manage("snowflake", "widen", "--noinput")
    tagged.manage("migrate")
    assert tagged.process()(tag_a_post)


@on("postgresql")
def test_a_table_whose_rows_a_policy_hides_is_not_taken_for_a_small_one(tagged, postgresql):
    tagged.manage("migrate")
    tagged.snowflake(WIDEN=[TAGGIT])
    tagged.use(limited_role(postgresql, tagged.database))
    postgresql.sql(
        "ALTER TABLE taggit_taggeditem ENABLE ROW LEVEL SECURITY", tagged.database["NAME"]
    )
    result = tagged.try_manage("migrate")
    assert (result.returncode, "snowflake widen" in result.stderr) == (0, True)


@on()
def test_it_survives_the_packages_later_migrations(site):
    key = ("id", models.BigAutoField(primary_key=True))
    site.write("app/models.py", "")
    site.snowflake(WIDEN=["app.Note.target"])
    site.migration(
        "0001_initial",
        migrations.CreateModel("Note", [key, ("target", models.PositiveIntegerField())]),
        migrations.RunSQL(f"INSERT INTO app_note (target) VALUES ({2**60})"),
        migrations.AlterField("note", "target", models.IntegerField(null=True, db_index=True)),
    )
    site.install("app/migrations/0002_find.py", "finding_migration")
    site.manage("migrate", "--skip-checks")


def test_a_label_that_can_have_no_effect_is_an_error(tagged):
    for label, problem in [
        ("taggit.TaggedItem.objectid", "Did you mean 'taggit.taggeditem.object_id'?"),
        ("taggit.TaggedItem.tag", "no integer field"),
        ("taggit.TaggedItem", "is not app_label.Model.field"),
    ]:
        tagged.snowflake(WIDEN=[label])
        assert problem in tagged.refusal("check")
    tagged.models("post")
    for label in ("app", "app.Post"):
        tagged.snowflake(WIDEN=None, KEEP_COUNTING={label: "BigAutoField"})
        assert "neither a model whose key comes from" in tagged.refusal("check")


def test_the_doctor_finds_keys_that_code_narrows(site):
    site.write(
        "app/sharing.py",
        "shared = rows.annotate(n=Cast('object_pk', IntegerField()))\n"
        "wide = Cast('object_pk', BigIntegerField())\n"
        "year = Cast('title', models.IntegerField())\n"
        "post_ids = ArrayField(models.PositiveIntegerField())\n"
        "scores = ArrayField(models.IntegerField())\n"
        "other = functions.Cast(F('post__id'), output_field=IntegerField())\n",
    )
    site.write("app/broken.py", "def (")
    assert re.findall(r"app/(\w+.py:\d+)", site.refusal("snowflake", "doctor")) == [
        f"sharing.py:{line}" for line in (1, 4, 6)
    ]


@on("postgresql")
def test_a_column_stays_watched_when_its_package_widens_the_field(site, postgresql):
    site.write(
        "app/models.py",
        "from django.db import models\n"
        "class Note(models.Model): target = models.BigIntegerField()\n"
        "class Code(models.Model): value = models.IntegerField(unique=True)\n",
    )
    key = ("id", models.BigAutoField(primary_key=True))
    site.migration(
        "0001_initial",
        migrations.CreateModel("Note", [key, ("target", models.IntegerField())]),
        migrations.CreateModel("Code", [key, ("value", models.IntegerField(unique=True))]),
        migrations.RunSQL("CREATE VIEW v AS SELECT target FROM app_note"),
    )
    site.manage("migrate")
    site.next_migration(migrations.AlterField("note", "target", models.BigIntegerField()))
    site.snowflake(WIDEN=["app.Note.target", "app.Code.value"])
    assert "app.Note.target could not be widened (cannot alter" in site.refusal("migrate")
    postgresql.sql("DROP VIEW v", site.database["NAME"])
    site.manage("migrate")
    # Other tables may refer to a unique column, so that one is left to the command.
    assert "(1): app_code.value." in site.try_manage("check", "--database", "default").stderr


@servers
@pytest.mark.parametrize("exists", [False, True])
def test_a_history_table_is_widened_with_the_field_that_it_copies(site, exists):
    contrib = ["django.contrib.contenttypes", "django.contrib.auth"]
    site.settings(INSTALLED_APPS=[*contrib, "django_snowflake", "app"])
    site.models("history")
    site.manage("makemigrations", "app")
    if exists:
        site.manage("migrate")
    site.snowflake(WIDEN=["app.Note.target"])
    if exists:
        warning = site.try_manage("check", "--database", "default").stderr
        assert "app_historicalnote.target" in warning
    site.manage("migrate")
    site.manage("makemigrations", "--check")
    saved = site.process()(lambda: app.Note.objects.create(target=2**60).history.get().target)
    assert saved == 2**60


@servers
@pytest.mark.slow
def test_readers_go_on_while_migrate_waits_for_a_transaction(tagged):
    def count():
        with connection.cursor() as cursor:
            cursor.execute("SELECT COUNT(*) FROM taggit_taggeditem")

    def migrate():
        with (tagged_folder / "output").open("w") as output:
            call_command("migrate", stdout=output)

    tagged_folder, output = tagged.folder, tagged.folder / "output"
    tagged.manage("migrate")
    holder, reader = tagged.processes(2)
    holder(lambda: transaction.set_autocommit(False) or count())
    reader(count)
    tagged.snowflake(WIDEN=[TAGGIT])
    migrating = tagged.process()
    migrating.send(migrate)
    wait_for(lambda: output.exists() and "Waiting for a transaction" in output.read_text())
    for _ in range(5):  # Each would wait for the holder, which goes on only after the last.
        reader(count)
        time.sleep(0.15)
    holder(lambda: transaction.commit())
    migrating.receive()
    assert "Widening taggit_taggeditem.object_id to 64 bits" in output.read_text()
    assert "no issues" in tagged.manage("check", "--database", "default")


@servers
def test_a_narrow_field_whose_column_holds_larger_values_stops_a_deploy(tagged):
    tagged.snowflake(WIDEN=[TAGGIT])
    tagged.manage("migrate")
    tagged.process()(lambda: app.Post.objects.create(pk=2**31 - 1).tags.add("fits"))
    tagged.snowflake(WIDEN=None)
    tagged.manage("migrate")
    tagged.snowflake(WIDEN=[TAGGIT])
    tagged.process()(lambda: app.Post.objects.create(pk=2**31).tags.add("overflows"))
    tagged.manage("migrate")
    tagged.snowflake(WIDEN=None)
    for command in (["migrate"], ["check", "--database", "default"]):
        assert re.search(f"E016.*{TAGGIT}.\n.*WIDEN", tagged.refusal(*command))


@on("postgresql")
def test_that_check_reads_no_row_of_a_sound_table_and_spares_a_role_that_may_not_read(
    tagged, postgresql
):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert check_stored_values(["default"]) == []
        return [query["sql"] for query in captured if query["sql"].startswith("SELECT")]

    tagged.manage("migrate")
    (catalogue,) = tagged.process()(queries)
    assert "information_schema" in catalogue
    role = limited_role(postgresql, tagged.database)
    postgresql.sql(
        "ALTER TABLE taggit_taggeditem ALTER object_id TYPE bigint; "
        f"REVOKE SELECT ON taggit_taggeditem FROM {role['USER']}",
        role["NAME"],
    )
    tagged.use(role)
    assert "taggit_taggeditem" in tagged.process()(queries)[1]
