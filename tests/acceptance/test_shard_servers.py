"""2,000 logical shards on PostgreSQL servers, and moving one of them."""

import os
import signal

import psycopg
import pytest
from django.core.management import call_command
from django.db import connections

from tests.processes.test_drop_in import await_more_rows, start_writing, stop_writing
from tests.support import sharded
from tests.support.process import RemoteError
from tests.support.remote import app, kept
from tests.support.servers import Postgres

USER, NEIGHBOUR = 31341, 1342  # On the shards 1341 and 1342, in the west.
MOVED = {"0-999": "east", "1000-1340": "west", "1341": "north", "1342-1999": "west"}
STEPS = ["_prepare_target", "_stop_writes", "_copy_table", "_set_held", "_copy", "_move_function"]


@pytest.fixture(params=["sharded", "instagram"])
def servers(request, site):
    with Postgres() as east, Postgres() as west:
        sharded.set_up(site, east.settings, west.settings, request.param)
        north = east.new_database()
        site.settings(DATABASES=site.setting("DATABASES") | {"north": north})
        site.snowflake(LEASE_TTL=1)
        yield east, west, north["NAME"]


def write(user):
    photo = app.Photo.objects.create(user_id=user, title="tab\there")
    photo.albums.create(user_id=user)
    return photo.comments.create().id


def move_until_killed_after(step):
    from django_snowflake.sharding.moving import Move

    stock = getattr(Move, step)
    setattr(Move, step, lambda *a, **k: (stock(*a, **k), os.kill(os.getpid(), signal.SIGKILL)))
    call_command("snowflake_shard", "move", "1341", "--to", "north")


def kill_a_move(site, step):
    mover = site.process()
    mover.send(move_until_killed_after, step)
    assert mover.popen.wait(120) == -signal.SIGKILL, mover.log


def contents(alias):
    """Straight from the tables, whatever the records say."""
    from django.db.models import QuerySet

    rows = {"Photo": "", "Album": "", "Comment": "photo__"}
    found = [
        list(
            QuerySet(getattr(app, name), using=alias)
            .filter(**{f"{path}user_id": USER})
            .order_by("id")
            .values()
        )
        for name, path in rows.items()
    ]
    links = QuerySet(app.Photo.albums.through, using=alias).filter(photo__user_id=USER)
    return [*found, sorted(links.values_list("photo", "album"))]


def test_one_server_down(site, servers):
    process = site.process()
    assert process(lambda: app.Photo.objects.create(user_id=USER).decoded_id.shard) == 1341
    servers[1].crash()
    with pytest.raises(RemoteError, match="OperationalError"):
        process(write, USER)
    assert process(write, 5)
    servers[1].start()
    process(lambda: connections.close_all())
    assert process(write, USER)


def test_a_move_under_writers_that_is_killed_at_each_step(site, servers):
    west = servers[1]
    site.manage("migrate", "--database", "north")  # Too early: it records tables that it skips.
    west.sql(
        "ALTER TABLE app_photo RENAME title TO old; ALTER TABLE app_photo ADD title varchar(20)"
    )
    west.sql("ALTER TABLE app_photo DROP old")  # The columns now have another order than new ones.
    moving, staying, reader = site.processes(3)
    moving(start_writing, lambda: write(USER))
    staying(start_writing, lambda: write(NEIGHBOUR))
    await_more_rows([moving, staying])

    for step in STEPS:
        kill_a_move(site, step)
        await_more_rows([staying])
    before = reader(contents, "west")
    kill_a_move(site, "_delete")
    site.snowflake(SHARDS=MOVED)
    assert "Shard 1341 is in north" in site.manage("snowflake_shard", "move", 1341, "--to", "north")
    staying(stop_writing)
    acknowledged, errors = moving(
        lambda: (kept.stop.set(), kept.thread.join(), kept.ids, kept.errors)[2:]
    )
    assert {error.partition("(")[0] for error in errors} <= {"ProgrammingError", "ShardError"}
    assert (reader(contents, "north"), reader(contents, "west")) == (before, [[]] * 4)
    assert [row["id"] for row in before[2]] == acknowledged
    assert "where it belongs" in site.manage("snowflake_shard", "audit")

    with pytest.raises(RemoteError, match="ShardError"):
        reader(lambda: app.Photo.objects.filter(user_id=USER).count())  # It has the old map.
    with pytest.raises(psycopg.Error, match="has been moved"):
        west.sql(f"INSERT INTO app_album (id, user_id) VALUES ({before[1][0]['id']}, {USER})")
    assert site.process()(write, USER) > max(acknowledged)


@pytest.mark.parametrize("servers", ["instagram"], indirect=True)
def test_a_bad_copy_deletes_nothing_and_a_move_can_be_cancelled(site, servers):
    east, _, north = servers
    process = site.process()
    process(write, USER)
    before = process(contents, "west")
    kill_a_move(site, "_prepare_target")
    east.sql("ALTER TABLE app_photo ALTER title TYPE char(20)", north)  # It pads its values.
    assert "differs from the original" in site.refusal(
        "snowflake_shard", "move", 1341, "--to", "north"
    )
    assert "on its way to 'north'" in site.refusal("snowflake_shard", "move", 1341, "--to", "east")
    east.sql("ALTER TABLE app_photo ALTER title TYPE varchar(20)", north)
    kill_a_move(site, "_move_function")
    assert "Cancelling" in site.manage("snowflake_shard", "move", 1341, "--to", "west")
    assert (process(contents, "west"), process(contents, "north")) == (before, [[]] * 4)
    assert site.process()(write, USER)
