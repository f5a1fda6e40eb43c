"""What earlier releases stored still opens. The samples in tests/frozen are never edited."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from django_snowflake import decode, next_id
from django_snowflake.postgres import CreateIdFunction
from django_snowflake.tickets import next_tickets
from tests.conftest import on
from tests.support.process import RemoteError
from tests.support.remote import app
from tests.support.site import sqlite

FROZEN = Path(__file__).parents[1] / "frozen/v1"
UPGRADE = "format '?2'?, and this release knows format 1. Upgrade"


@pytest.fixture
def execute(site, vendor, request):
    def on_server(script):
        server = request.getfixturevalue(vendor)
        for statement in [script] if vendor == "postgresql" else script.strip(";\n").split(";\n"):
            server.sql(statement, site.database["NAME"])

    def in_file(script):
        with closing(sqlite3.connect(f"{site.database['NAME']}-snowflake")) as connection:
            connection.executescript(script)

    return in_file if vendor == "sqlite" else on_server


@on()
def test_lease_table(site, execute):
    execute((FROZEN / "leases.sql").read_text())
    site.snowflake(LEASE_POOL="0-2", LEASE_TIMEOUT=600)
    found = {id_: (row["state"], row["host"], row["note"]) for id_, row in site.leases().items()}
    assert found == {
        0: ("reserved", None, "billing"),
        1: ("active", "web", ""),
        2: ("free", "web", ""),
    }
    assert decode(site.process()(next_id)).worker_id == 2
    execute("UPDATE django_snowflake_lease SET token = '2' WHERE worker_id = -1")
    with pytest.raises(RemoteError, match=UPGRADE):  # At once, since waiting cannot help.
        site.process()(next_id)
    assert "Upgrade" in site.refusal("snowflake_lease")


@on()
def test_ticket_table(site, execute):
    execute((FROZEN / "tickets.sql").read_text())
    site.settings(DATABASES={"default": site.database, "b": sqlite(site.folder / "b")})
    site.snowflake(TICKET_SERVERS="default,b", TICKET_BLOCK=1)
    tickets = site.process()(next_tickets, "orders", 4)
    assert [ticket for ticket in tickets if ticket % 2][:2] == [43, 45]  # The first server's.
    execute("UPDATE django_snowflake_ticket SET high_water = 2 WHERE name = '#server'")
    assert "format 2, and this release knows format 1" in site.refusal("snowflake_ticket", "sync")


def test_the_marks_of_a_server_and_what_it_has_skipped(site, execute):
    for name in ("leases", "tickets", "marks"):
        execute((FROZEN / f"{name}.sql").read_text())
    execute("UPDATE django_snowflake_ticket SET note = '3fa9c2d07b15 1 1' WHERE name = '#server'")
    process = site.process()
    process(next_id)
    assert [process(next_tickets, name, 1) for name in ("orders", "new")] == [[42], [1001]]
    assert process.log == ""


def test_state_file(site):
    state = Path(shutil.copy(FROZEN / "worker-7.state", site.folder))
    site.snowflake(WORKER_ID=7, STATE_DIR=str(site.folder))
    # It was written before a reboot, with a ceiling ten seconds into 2070.
    assert f"{decode(site.process()(next_id)).created_at:%F %T}" == "2070-01-01 00:00:10"
    state.write_bytes(b"DJSNOWFL\x02\0\0\0" + b"whatever a later release keeps")
    with pytest.raises(RemoteError, match=UPGRADE):
        site.process()(next_id)


@on("postgresql")
def test_sql_functions(site, execute, postgresql):
    execute((FROZEN / "functions.sql").read_text())
    site.migration("0001_initial", CreateIdFunction(worker_id=7))
    site.manage("migrate")
    assert site.leases()[7]["state"] == "reserved"
    ((id_, created_at),) = postgresql.sql(
        "SELECT id, snowflake_created_at(id) FROM snowflake_next_id() id", site.database["NAME"]
    )
    assert (decode(id_).worker_id, decode(id_).created_at, created_at.year) == (7, created_at, 2070)
    site.manage("migrate", "app", "zero")
    execute((FROZEN / "functions.sql").read_text().replace("format 1;", "format 2;"))
    assert "format 2, and this release knows format 1" in site.refusal("migrate")


@on("postgresql")
def test_migrations(site):
    site.write("app/migrations/__init__.py", "")
    site.write("app/migrations/0001_initial.py", (FROZEN / "migration.py.txt").read_text())
    site.write("app/models.py", (FROZEN / "models.py.txt").read_text())
    site.settings(DATABASE_ROUTERS=["django_snowflake.sharding.ShardRouter"])
    site.snowflake(LAYOUT="sharded", SHARDS={"0-9": "default"})
    site.manage("makemigrations", "--check")
    site.manage("migrate")

    def scenario():
        post = app.Post.objects.create()
        return [
            post.number,
            post.code > post.id,
            app.Photo.objects.create(user_id=13).decoded_id.shard,
        ]

    assert site.process()(scenario) == [1, True, 3]


@on()
def test_shard_record(site, execute):
    execute((FROZEN / "shards.sql").read_text())
    site.snowflake(LAYOUT="sharded", SHARDS={"0-9": "default"})
    assert "holds the shards 0-3,7, and is giving up 7" in site.refusal("snowflake_shard", "init")
    execute("UPDATE django_snowflake_shard SET value = '2 whatever' WHERE name = 'held'")
    assert "format 2, and this release knows format 1" in site.refusal("snowflake_shard", "init")


@on("postgresql")
def test_the_record_of_a_postgresql_server_without_its_start_time(site, execute, postgresql):
    """The sample names the server on which release 1.1.0 wrote it, so ours is put in its place."""
    execute((FROZEN / "leases.sql").read_text())
    ((server, database, table),) = postgresql.sql(
        "SELECT system_identifier, d.oid, 'django_snowflake_lease'::regclass::oid "
        "FROM pg_control_system(), pg_database d WHERE datname = current_database()",
        site.database["NAME"],
    )
    sample = (FROZEN / "postgresql_server.sql").read_text()
    here = re.sub(r"server \d+", f"server {server}", sample)
    execute(re.sub(r"database \d+ table \d+", f"database {database} table {table}", here))
    process = site.process()
    assert (process(next_id) > 0, process.log) == (True, "")
    execute(f"DELETE FROM django_snowflake_lease WHERE worker_id < -1; {sample}")
    process = site.process()
    process(next_id)
    assert "may have lost writes" in process.log
