"""Each action of each command, and each migration operation, does its job once.

Other files test them in depth. This one is short enough to run on every version of Django.
"""

import pytest
from django.db.migrations.operations.base import Operation

from django_snowflake.operations import BackdateIds, FillIds
from django_snowflake.postgres import CreateIdFunction
from django_snowflake.sharding import CreateShardFunctions
from tests.support import sharded
from tests.support.blog import BIG_AUTO_FIELD, INTACT, change, fill, ids_by_title, relations
from tests.support.remote import app
from tests.unit.test_surface import flags, public

pytestmark = pytest.mark.slow

# The arguments of each action, and part of what it prints.
WIDEN = {"snowflake widen --noinput": "0002_wider is recorded as applied"}
LEASES_AND_TICKETS = {
    "snowflake_lease init": "django_snowflake_lease",
    "snowflake new 2": "\n",
    "snowflake decode 1541815603606036480": "2022-06-28",
    "snowflake_lease reserve 5 --note Go": "5",
    "snowflake_lease list": "Go",
    "snowflake_lease release 5": "5",
    "snowflake_ticket init": "is ready",
    "snowflake_ticket sync orders --above 777": "777",
    "snowflake_ticket reconfigure": "default",
    "snowflake_ticket list": "777",
    "snowflake doctor": "No problems found",
}
LAYOUT = {"snowflake change-layout --noinput": "The layout is changed"}
SHARDS = {
    "snowflake_shard init": "east",
    "snowflake_shard list": "4-7",
    "snowflake_shard audit": "",
    "snowflake_shard move 3 --to west": "west",
}


@pytest.fixture
def vendor():
    return "postgresql"


def run(site, commands):
    for command, expected in commands.items():
        assert expected in site.manage(*command.split()), command


def test_none_is_left_out():
    tried = {tuple(line.split()[:2]) for line in WIDEN | LEASES_AND_TICKETS | LAYOUT | SHARDS}
    assert tried == {(command, action) for command, action, _ in flags()}
    classes = {value for _, _, value in public() if isinstance(value, type)}
    operations = {BackdateIds, FillIds, CreateIdFunction, CreateShardFunctions}
    assert operations == {each for each in classes if issubclass(each, Operation)}


def test_leases_tickets_and_the_layout(site):
    site.snowflake(LEASE_TTL=0.2)
    site.migrate()
    run(site, LEASES_AND_TICKETS)
    site.snowflake(EPOCH="2005-01-01T00:00Z")
    run(site, LAYOUT)


def test_widening_filling_backdating_and_a_function(site, postgresql):
    site.settings(DEFAULT_AUTO_FIELD="django.db.models.AutoField")
    change(site, early=False)
    site.manage("migrate")
    site.process()(fill)
    site.settings(DEFAULT_AUTO_FIELD=BIG_AUTO_FIELD)
    site.manage("makemigrations", "app", "--name", "wider")
    run(site, WIDEN)
    change(site, early=True, code={"null": True})
    site.next_migration(FillIds("post", "code"), CreateIdFunction(worker_id=1000))
    site.next_migration(BackdateIds("post", "written", also=["app.Vote.post_number"]))
    site.manage("migrate")
    process = site.process()
    assert process(relations) == INTACT
    assert min(process(ids_by_title).values()) > 10**18
    assert process(lambda: app.Post.objects.filter(code__gt=10**18).count()) == 2
    assert postgresql.sql("SELECT snowflake_next_id()", site.database["NAME"])[0][0] > 10**18
    site.manage("migrate", "app", "0002")


def test_shards(site, new_database):
    databases = new_database("postgresql"), new_database("postgresql")
    sharded.set_up(site, *databases, "instagram", {"0-3": "east", "4-7": "west"})
    key = site.process()(lambda: app.Photo.objects.create(user_id=3).pk)
    run(site, SHARDS)
    site.snowflake(SHARDS={"0-2": "east", "3-7": "west"})
    assert site.process()(lambda: app.Photo.objects.get(pk=key)._state.db) == "west"
