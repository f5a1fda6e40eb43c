"""BackdateIds among the renames, odd names and other apps that an old project has."""

from uuid import uuid4

import pytest
from django.apps import apps
from django.db import connection, migrations, models

from django_snowflake.fields import SnowflakeField
from django_snowflake.operations import BackdateIds, FillIds
from tests.conftest import on

pytestmark = pytest.mark.slow

BACKDATE = BackdateIds("post", "written")


def referring(name, target, **options):
    link = models.ForeignKey(target, models.DO_NOTHING, db_constraint=False)
    fields = [("id", models.BigAutoField(primary_key=True)), ("post", link)]
    return migrations.CreateModel(name, fields, options)


def start(site, *other_apps, table="zone_mention"):
    """The post 1, and a row of the app zone that refers to it. Returns a reader of that row."""
    fields = [("id", SnowflakeField()), ("written", models.DateTimeField())]
    site.settings(INSTALLED_APPS=["django_snowflake", "app", "zone", *other_apps])
    site.migration("0001_initial", migrations.CreateModel("Post", fields))
    mention = referring("Mention", "app.post", db_table=table)
    site.migration("0001_initial", mention, app="zone", after=[("app", "0001_initial")])
    site.manage("migrate", "zone")

    def sql(statement):
        with connection.cursor() as cursor:
            cursor.execute(statement.format(connection.ops.quote_name(table)))
            return cursor.description and cursor.fetchone()[0]

    process = site.process()
    process(sql, "INSERT INTO app_post VALUES (1, '2020-01-01 00:00:00')")
    process(sql, "INSERT INTO {} VALUES (1, 1)")
    return lambda: process(sql, "SELECT post_id FROM {}")


def there_and_back(site, mentioned):
    site.manage("migrate")
    assert mentioned() > 2**40
    site.manage("migrate", "app", "0001")
    assert mentioned() == 1


@on("postgresql")
def test_a_table_whose_name_the_database_has_shortened(site):
    mentioned = start(site, table="m" * 70)
    site.migration("0002_backdate", BACKDATE)
    there_and_back(site, mentioned)


def test_a_rename_before_it_in_the_same_migration(site):
    mentioned = start(site)
    operations = migrations.RenameModel("Post", "Item"), BackdateIds("item", "written")
    site.migration("0002_backdate", *operations, after=[("zone", "0001_initial")])
    there_and_back(site, mentioned)


def test_a_rename_after_it_in_the_same_migration_is_refused_backwards(site):
    mentioned = start(site)
    operations = BACKDATE, migrations.RenameModel("Post", "Item")
    site.migration("0002_backdate", *operations, after=[("zone", "0001_initial")])
    site.manage("migrate")
    assert "a migration of its own" in site.refusal("migrate", "app", "0001")
    assert mentioned() > 2**40


@pytest.mark.parametrize("seed", ["1", "2", "5"])
def test_an_old_rename_between_other_apps(site, seed):
    site.env |= {"PYTHONHASHSEED": seed, "NEW_INTERPRETER": "1"}
    client = migrations.CreateModel("Client", [("id", models.BigAutoField(primary_key=True))])
    site.migration("0001_initial", client, app="crm")
    site.migration("0002_rename", migrations.RenameModel("Client", "Customer"), app="crm")
    invoice = referring("Invoice", "crm.client")
    site.migration("0001_initial", invoice, app="billing", after=[("crm", "0001_initial")])
    mentioned = start(site, "billing", "crm")
    site.manage("migrate")
    site.migration("0002_backdate", BACKDATE)
    there_and_back(site, mentioned)


@on("sqlite", "postgresql", "mariadb")
@pytest.mark.parametrize("target", ["app.Post", "later.Post"])
def test_an_app_without_migrations_or_tables(site, target):
    site.write("later/models.py", (site.folder / "app/models.py").read_text())
    site.migration("0001_initial", app="later")
    site.write("bare/__init__.py", "")
    site.install("bare/models.py", "models/mention")
    text = (site.folder / "bare/models.py").read_text()
    site.write("bare/models.py", text.replace("app.Post", target))
    mentioned = start(site, "bare", "later")
    site.migration("0002_backdate", BACKDATE)
    there_and_back(site, mentioned)


def with_remarks(site):
    site.write("notes/__init__.py", "")
    site.install("notes/models.py", "models/generic_remark")
    return start(site, "django.contrib.contenttypes", "notes")


def remark(table):
    from django.contrib.contenttypes.models import ContentType

    kind = ContentType.objects.get_or_create(app_label="app", model="post")[0].pk
    with connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO {table} (content_type_id, object_id) VALUES ({kind}, 1)")
    uuid_model = apps.get_model("notes.RemarkOnUuid")
    uuid_model.objects.create(content_type_id=kind, object_id=uuid4())


def remarked():
    return apps.get_model("notes.Remark").objects.get().object_id


@on("sqlite", "postgresql")
def test_a_generic_relation_that_a_proxy_declares(site):
    mentioned = with_remarks(site)
    site.manage("migrate", "contenttypes")
    site.manage("migrate", "--run-syncdb")
    site.process()(remark, "notes_remark")
    site.migration("0002_backdate", BACKDATE)
    site.manage("migrate")
    assert site.process()(remarked) == mentioned() > 2**40


def test_before_the_content_types_have_a_table(site):
    mentioned = with_remarks(site)
    site.migration("0002_backdate", BACKDATE)
    site.manage("migrate", "--run-syncdb")
    assert mentioned() > 2**40


def test_a_generic_relation_that_is_renamed_later_is_refused(site):
    mentioned = with_remarks(site)
    site.manage("makemigrations", "notes", "--name", "initial")
    proxies = [migrations.DeleteModel(f"RemarkWith{name}") for name in ("Target", "Subject")]
    site.migration("0002_there", *proxies, migrations.RenameModel("Remark", "Note"), app="notes")
    site.manage("migrate")
    site.process()(remark, "notes_note")
    site.migration("0003_back", migrations.RenameModel("Note", "Remark"), app="notes")
    site.migration("0002_backdate", BACKDATE)
    assert "notes.Note.content_type" in site.refusal("migrate")
    assert mentioned() == 1
    site.migration("0002_backdate", BACKDATE, after=[("notes", "0003_back")])  # The cure.
    site.manage("migrate")
    assert site.process()(remarked) == mentioned() > 2**40


def test_a_reference_in_another_database_is_named(site):
    start(site)
    site.install("routers.py", "zone_elsewhere")
    site.settings(DATABASE_ROUTERS=["routers.Router"])
    site.migration("0002_backdate", BACKDATE)
    assert "zone.Mention.post is in another database" in site.manage("migrate")


def test_by_the_name_of_a_proxy(site):
    mentioned = start(site)
    proxy = migrations.CreateModel("Draft", [], {"proxy": True}, ("app.post",))
    site.migration("0002_backdate", proxy, BackdateIds("draft", "written"))
    there_and_back(site, mentioned)


def test_with_nothing_backdated_it_is_reversed_beside_any_rename(site):
    mentioned = start(site)
    operations = BackdateIds("post", "written", below=1), migrations.RenameModel("Post", "Item")
    site.migration("0002_backdate", *operations, after=[("zone", "0001_initial")])
    site.manage("migrate")
    site.manage("migrate", "app", "0001")
    assert mentioned() == 1


def test_the_map_of_an_earlier_backdating_is_never_added_to(site):
    mentioned = start(site)
    site.migration("0002_backdate", BACKDATE)
    site.manage("migrate")
    new_id = mentioned()
    site.migration("0003_again", BackdateIds("post", "written", below=2**62))
    assert "holds the map of an earlier backdating" in site.refusal("migrate")
    assert mentioned() == new_id


def test_a_layout_without_worker_bits_is_refused(site):
    mentioned = start(site)
    site.snowflake(LAYOUT="mastodon")
    site.migration("0002_backdate", BACKDATE)
    assert "needs a layout with worker bits" in site.refusal("migrate", "--skip-checks")
    assert mentioned() == 1


def test_a_table_that_the_router_keeps_elsewhere_is_left_alone(site):
    mentioned = start(site)
    code = SnowflakeField(primary_key=False, null=True)
    site.migration("0002_code", migrations.AddField("mention", "code", code), app="zone")
    site.manage("migrate")
    site.install("routers.py", "zone_elsewhere")
    site.settings(DATABASE_ROUTERS=["routers.Router"])
    dated = migrations.AddField("mention", "written", models.DateTimeField(null=True))
    operations = dated, FillIds("mention", "code"), BackdateIds("mention", "written")
    site.migration("0003_elsewhere", *operations, app="zone")
    assert "filled" not in site.manage("migrate")
    site.manage("migrate", "zone", "0002")
    assert mentioned() == 1
