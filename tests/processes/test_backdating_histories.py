"""BackdateIds among the renames, odd names and other apps that an old project has."""

import pytest
from django.db import connection, migrations, models

from django_snowflake.fields import SnowflakeField
from django_snowflake.operations import BackdateIds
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
