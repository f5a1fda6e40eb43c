import os
import socket
import sys
from datetime import UTC, datetime

import pytest

from django_snowflake import decode, next_id, status
from tests.conftest import on
from tests.support.process import RemoteError
from tests.support.servers import wait_for


def test_list(site):
    assert site.manage("snowflake_lease") == "No worker ID is in use.\n"
    process = site.process()
    worker_id = decode(process(next_id)).worker_id
    heading, row = site.manage("snowflake_lease", "--settings", "settings").splitlines()
    assert " ".join(heading.split()) == "WORKER STATE HOST PID LAST HEARTBEAT EXPIRES NOTE"
    assert row.split()[:4] == [str(worker_id), "active", socket.gethostname(), str(process.pid)]
    assert '"state": "active"' in site.manage("snowflake_lease", "--json")
    left = datetime.fromisoformat(site.leases()[worker_id]["expires_at"]) - datetime.now(UTC)
    assert -5 < left.total_seconds() <= 60
    process.finish()
    assert site.manage("snowflake_lease", "list", "--json", "--settings=settings") == "[]\n"


@on()
def test_reserve_and_release(site):
    site.snowflake(LEASE_POOL="1-3", LEASE_TTL=1, LEASE_TIMEOUT=1.5)
    note = "it's 100% 서울\x1b[31m"
    assert site.manage("snowflake_lease", "reserve", 1, 2, "--note", note) == "1\n2\n"
    assert site.manage("snowflake_lease", "reserve") == "3\n"
    assert site.leases()[1]["note"] == note
    assert "서울\\x1b[31m" in site.manage("snowflake_lease")
    process = site.process()
    with pytest.raises(RemoteError, match="All 3 worker IDs"):
        process(next_id)
    released_at = datetime.now(UTC)
    assert "no longer reserved" in site.manage("snowflake_lease", "release", 2)
    wait_for(lambda: process(lambda: status().ready))  # Its heartbeat goes on trying.
    parts = decode(process(next_id))
    assert parts.worker_id == 2
    assert (parts.created_at - released_at).total_seconds() >= 0.99  # A TTL of grace.


def test_reserving_a_held_worker_id_waits_for_its_window(site):
    site.snowflake(LEASE_POOL="1-2", LEASE_TTL=2)
    process = site.process()
    worker_id = decode(process(next_id)).worker_id
    assert site.manage("snowflake_lease", "reserve", worker_id) == f"{worker_id}\n"
    assert decode(process(next_id)).worker_id == 3 - worker_id


@on("sqlite", "postgresql")
def test_release_makes_a_holder_move_on(site):
    site.snowflake(LEASE_POOL="1-2", LEASE_TTL=3)
    process = site.process()
    first = process(next_id)
    worker_id = decode(first).worker_id
    assert "is released" in site.manage("snowflake_lease", "release", worker_id)
    wait_for(lambda: decode(process(next_id)).worker_id == 3 - worker_id)
    assert process(lambda: status().leases_lost) == 1
    assert "was not held" in site.manage("snowflake_lease", "release", worker_id)


def test_refusals_change_nothing(site):
    site.snowflake(LEASE_POOL="1")
    site.manage("snowflake_lease", "reserve", 1, "--note", "mail")
    assert site.manage("snowflake_lease", "reserve", 1, "--note", "mail") == "1\n"
    for arguments, cause in [
        (["reserve", 5, 1], "already reserved, with the note 'mail'"),
        (["reserve", 5, 1023], "It has 0 to 1022"),
        (["reserve", 5, "--note", "x" * 256], "Shorten it"),
        (["reserve", 5, "--note", os.fsdecode(b"caf\xe9")], "not UTF-8"),
        (["reserve"], "No worker ID of the pool is free"),
        (["release", 1, -1], "It has 0 to 1022"),
    ]:
        output = site.refusal("snowflake_lease", *arguments)
        assert cause in output
        assert "Traceback" not in output
    assert {id_: lease["state"] for id_, lease in site.leases().items()} == {1: "reserved"}


@on("postgresql")
@pytest.mark.slow
def test_a_role_that_may_not_create_tables(site, postgresql):
    role, name = f"role_{os.urandom(4).hex()}", site.database["NAME"]
    postgresql.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'x'")
    postgresql.sql("REVOKE CREATE ON SCHEMA public FROM PUBLIC", name)
    site.use(site.database | {"USER": role, "PASSWORD": "x"})
    site.snowflake(LEASE_TIMEOUT=1)
    process = site.process()
    with pytest.raises(RemoteError, match=r"denied access.*snowflake_lease init --sql"):
        process(next_id)
    assert "lease table could not be created" in site.refusal("migrate")

    postgresql.sql(site.manage("snowflake_lease", "init", "--sql"), name)
    postgresql.sql(f"GRANT SELECT, INSERT, UPDATE ON django_snowflake_lease TO {role}", name)
    assert process(next_id) > 0
    assert "is ready" in site.manage("snowflake_lease", "init")
    process.finish()

    site.use(site.database | {"OPTIONS": {"assume_role": role}})
    postgresql.sql(f"REVOKE INSERT, UPDATE ON django_snowflake_lease FROM {role}", name)
    assert "denied access" in site.refusal("snowflake", "new")
    postgresql.sql(f"DROP OWNED BY {role}; DROP ROLE {role}", name)


@pytest.mark.slow
def test_a_reader_that_stops_early_causes_no_traceback(site):

    def scenario():
        import subprocess

        command = f"{sys.executable} -m django snowflake new 100000 | head -1"
        done = subprocess.run(command, shell=True, capture_output=True, text=True, check=True)
        return done.stdout.strip().isdigit(), done.stderr

    assert site.process()(scenario) == [True, ""]
