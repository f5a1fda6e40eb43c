"""2,000 logical shards on two PostgreSQL servers."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from django.db import connections

from tests.support import sharded
from tests.support.process import RemoteError
from tests.support.remote import app, kept
from tests.support.servers import Postgres

GUIDE = Path(__file__).parents[2] / "docs/how-to/sharding.md"


@pytest.fixture(params=["sharded", "instagram"])
def servers(request, site):
    with Postgres() as east, Postgres() as west:
        sharded.set_up(site, east.settings, west.settings, request.param)
        yield east, west


def test_one_server_down_and_then_a_shard_moved(site, servers):
    east, west = servers
    process = site.process()
    assert process(lambda: app.Photo.objects.create(user_id=31341).decoded_id.shard) == 1341

    west.crash()
    with pytest.raises(RemoteError, match="OperationalError"):
        process(lambda: app.Photo.objects.create(user_id=31341))
    assert process(lambda: app.Photo.objects.create(user_id=5).comments.create().photo.user_id) == 5
    west.start()
    process(lambda: connections.close_all())

    def scenario():
        kept.photo = app.Photo.objects.get(user_id=31341)
        kept.photo.albums.create(user_id=31341)
        other = app.Photo.objects.create(user_id=5)
        other.albums.create(user_id=5)
        app.Photo.objects.create(user_id=1342)
        return [kept.photo.id, kept.photo.comments.create().id]

    ids = process(scenario)
    process.finish()

    # The guide's own script, from the west to the east.
    script = re.search(r"```sh\n(# move-shard.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    urls = {
        name: f"postgres://postgres@127.0.0.1:{server.port}/postgres"
        for name, server in (("FROM", west), ("TO", east))
    }
    layout = site.setting("SNOWFLAKE")["LAYOUT"]
    env = urls | {"PATH": f"{east.binaries}:{os.environ['PATH']}", "LAYOUT": layout}
    env["TMPDIR"] = str(site.folder)
    subprocess.run(["bash", "-c", script], env=env, cwd=site.folder, check=True)
    shards = {"0-999": "east", "1000-1340": "west", "1341": "east", "1342-1999": "west"}
    site.snowflake(SHARDS=shards)

    process = site.process()

    def read_it_back():
        kept.photo = app.Photo.objects.get(pk=ids[0])
        return [
            kept.photo._state.db,
            kept.photo.comments.get().id,
            kept.photo.albums.count(),
            sharded.stored(app.Photo),
        ]

    assert process(read_it_back) == ["east", ids[1], 1, [3, 1]]
    assert process(lambda: kept.photo.comments.create().id) > max(ids)
    assert west.sql("SELECT to_regnamespace('shard_1341')") == [(None,)]
