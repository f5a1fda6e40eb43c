"""2,000 logical shards on two PostgreSQL servers."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import sharded
from tests.support.servers import Postgres
from tests.support.site import RemoteError

GUIDE = Path(__file__).parents[2] / "docs/how-to/sharding.md"


@pytest.fixture(params=["sharded", "instagram"])
def servers(request, site):
    with Postgres() as east, Postgres() as west:
        sharded.set_up(site, east.settings, west.settings, request.param)
        yield east, west


def test_one_server_down_and_then_a_shard_moved(site, servers):
    east, west = servers
    process = sharded.start(site)
    assert process("Photo.objects.create(user_id=31341).decoded_id.shard") == 1341

    west.crash()
    with pytest.raises(RemoteError, match="OperationalError"):
        process("Photo.objects.create(user_id=31341)")
    assert process("Photo.objects.create(user_id=5).comments.create().photo.user_id") == 5
    west.start()
    process("connections.close_all()")
    ids = process("""
        photo = Photo.objects.get(user_id=31341)
        photo.albums.create(user_id=31341)
        other = Photo.objects.create(user_id=5)
        other.albums.create(user_id=5)
        Photo.objects.create(user_id=1342)
        [photo.id, photo.comments.create().id]
    """)
    process.finish()

    # The guide's own script, from the west to the east.
    script = re.search(r"```sh\n(# move-shard.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    urls = {
        name: f"postgres://postgres@127.0.0.1:{server.port}/postgres"
        for name, server in (("FROM", west), ("TO", east))
    }
    layout = site._settings["SNOWFLAKE"]["LAYOUT"]
    env = urls | {"PATH": f"{east.binaries}:{os.environ['PATH']}", "LAYOUT": layout}
    env["TMPDIR"] = str(site.folder)
    subprocess.run(["bash", "-c", script], env=env, cwd=site.folder, check=True)
    shards = {"0-999": "east", "1000-1340": "west", "1341": "east", "1342-1999": "west"}
    site.snowflake(SHARDS=shards)

    process = sharded.start(site)
    assert process(f"""
        photo = Photo.objects.get(pk={ids[0]})
        [photo._state.db, photo.comments.get().id, photo.albums.count(), stored(Photo)]
    """) == ["east", ids[1], 1, [3, 1]]
    assert process("photo.comments.create().id") > max(ids)
    assert west.sql("SELECT to_regnamespace('shard_1341')") == [(None,)]
