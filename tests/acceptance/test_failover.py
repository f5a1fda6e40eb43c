"""A database that loses its latest writes while processes go on issuing."""

import io
import subprocess
import tarfile
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from django_snowflake import decode, next_id, status
from django_snowflake.tickets import next_ticket, next_tickets
from tests.support import writers
from tests.support.docs import ROOT
from tests.support.process import RemoteError, together
from tests.support.proxy import Proxy
from tests.support.servers import MariaDB, MySQL, Postgres, wait_for
from tests.support.site import Site

TTL = 4
RELEASE_1_0 = "8fb12a9"
FENCED = "may have lost writes"
on_each_server = pytest.mark.parametrize("kind", [Postgres, MariaDB, MySQL])


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def cluster(kind, stack, tmp_path):
    """A site behind a proxy. lag() starts losing writes, and lose() makes that final."""
    logged = [] if kind is Postgres else ["--log-bin=log", "--server-id=1"]
    primary = stack.enter_context(kind(*logged))
    if kind is not Postgres:
        replica = stack.enter_context(kind("--server-id=2"))
        replica.follow(primary)
    database = primary.new_database()
    proxy = stack.enter_context(Proxy(database))
    site = stack.enter_context(Site(tmp_path, proxy.settings))
    site.snowflake(LEASE_POOL="0-7", LEASE_TTL=TTL, LEASE_TIMEOUT=10)
    site.manage("migrate")
    cluster = SimpleNamespace(site=site, primary=primary, name=database["NAME"])

    def lag():
        if kind is Postgres:
            cluster.standby = stack.enter_context(cluster.primary.standby())
        else:
            cluster.standby = replica
            primary.sql("CREATE DATABASE caught_up")
            wait_for(lambda: ("caught_up",) in replica.sql("SHOW DATABASES"))
        cluster.standby.fall_behind()

    def lose():
        cluster.primary.crash()
        cluster.standby.promote()
        cluster.primary = cluster.standby
        proxy.point_at(cluster.primary.settings)

    cluster.lag, cluster.lose = lag, lose
    return cluster


@on_each_server
def test_a_replica_that_missed_every_lease_is_promoted(cluster):
    cluster.lag()
    old = writers.start(cluster.site, 4)
    writers.await_long_leases(old, TTL / 2)
    cluster.lose()
    new = writers.start(cluster.site, 4)
    time.sleep(TTL + 1)
    assert 1 < writers.finish(old + new) <= TTL + 0.05
    assert sum(process.log.count(FENCED) for process in old + new) == 1
    lateness = together(old + new, lambda: time.time() - decode(next_id()).created_at.timestamp())
    assert min(lateness) > -0.05  # The fence has passed, and with it the dating ahead.


@pytest.mark.parametrize("kind", [Postgres])
def test_survivors_keep_their_worker_ids_through_two_failovers(cluster):
    cluster.lag()
    old = writers.start(cluster.site, 8)
    before = together(old, lambda: status().worker_id)
    for _ in range(2):
        writers.await_long_leases(old, TTL / 2)
        cluster.lose()
        cluster.lag()
        time.sleep(TTL / 2)
    assert writers.finish(old) <= TTL + 0.05
    assert together(old, lambda: status().worker_id) == before


@on_each_server
def test_a_dump_is_restored(cluster):
    cluster.primary.dump(cluster.name)
    old = writers.start(cluster.site, 4)
    writers.await_long_leases(old, TTL / 2)
    cluster.primary.restore(cluster.name)
    new = writers.start(cluster.site, 4)
    time.sleep(TTL / 2)
    assert writers.finish(old + new) <= TTL + 0.05


@on_each_server
def test_a_restart_or_a_crash_changes_nothing(cluster):
    cluster.site.snowflake(LEASE_TIMEOUT=60)  # Long enough for the server to come back.
    old = writers.start(cluster.site, 2)
    assert old[0](next_ticket, "t") == 1
    cluster.primary.restart()
    cluster.primary.crash()
    cluster.primary.start()
    new = writers.start(cluster.site, 2)
    assert new[0](next_ticket, "t") > 1
    assert writers.finish(old + new) < 0.05
    assert not any(FENCED in process.log for process in old + new)


@pytest.mark.parametrize("kind", [Postgres])
def test_worker_ids_come_back_into_a_small_pool_before_the_fence(cluster):
    cluster.site.snowflake(LEASE_POOL="0", LEASE_TTL=600)
    cluster.lag()
    cluster.lose()
    ids = []
    for end in ("finish", "kill", "finish"):
        process = cluster.site.process()
        ids.append(process(next_id))
        getattr(process, end)()
    assert ids == sorted(set(ids))
    assert 500 < decode(ids[-1]).created_at.timestamp() - time.time() <= 600


@on_each_server
def test_a_ticket_server_that_has_forgotten_stops_until_it_is_resumed(cluster):
    site = cluster.site
    site.snowflake(TICKET_BLOCK=1, LEASE_TIMEOUT=1)
    process = site.process()
    process(next_tickets, "t", 8)
    cluster.lag()
    assert process(next_tickets, "t", 32)[-1] == 40
    assert process(next_ticket, "lost") == 1
    cluster.lose()
    for asking, name in [(process, "t"), (site.process(), "t"), (site.process(), "lost")]:
        with pytest.raises(RemoteError, match=r"failed over.*snowflake_ticket resume --skip"):
            asking(next_ticket, name)
    assert "resume" in site.refusal("snowflake_ticket", "reconfigure")

    site.manage("snowflake_ticket", "sync", "lost", "--above", 100)
    assert site.process()(next_ticket, "lost") == 101
    site.manage("snowflake_ticket", "resume", "--skip", 0)  # Too few, as one process can tell.
    with pytest.raises(RemoteError, match="failed over"):
        process(next_ticket, "t")
    assert "1,000 numbers further on in t" in site.manage(
        "snowflake_ticket", "resume", "--skip", "1,000"
    )
    assert site.process()(next_ticket, "t") == 1041
    assert "No ticket server has stopped" in site.manage("snowflake_ticket", "resume", "--skip", 5)


@pytest.mark.parametrize("kind", [Postgres])
def test_a_dead_synchronous_standby_is_named_and_strands_one_backend_at_most(cluster):
    site, server = cluster.site, cluster.primary
    site.snowflake(LEASE_TIMEOUT=1)
    server.sql("ALTER SYSTEM SET synchronous_commit = local")
    server.sql("ALTER SYSTEM SET synchronous_standby_names = 'keeper'")
    server.sql("SELECT pg_reload_conf()")
    process, named = site.process(), r"synchronous standby \(keeper\)"
    with pytest.raises(RemoteError, match=named):
        process(next_id)
    with server.standby():  # Some other standby is connected, so only a commit can tell.
        wait_for(lambda: server.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
        time.sleep(4)
        with pytest.raises(RemoteError, match=named):
            process(next_id)
        assert len(server.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'")) == 1
    server.sql("ALTER SYSTEM RESET synchronous_standby_names")
    server.sql("SELECT pg_reload_conf()")
    wait_for(lambda: process(lambda: status().ready))
    assert process(next_id) > 0


@pytest.mark.parametrize("kind", [Postgres, MariaDB])
def test_processes_of_release_1_0_share_the_tables(cluster, tmp_path_factory):
    command = ["git", "archive", RELEASE_1_0, "django_snowflake"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("this clone does not have release 1.0.0 in its history")
    folder, site = tmp_path_factory.mktemp("release"), cluster.site
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    released = {"NEW_INTERPRETER": "1", "PYTHONPATH": f"{folder}:{site.env['PYTHONPATH']}"}
    site.snowflake(LEASE_POOL="0-3", LEASE_TTL=1, TICKET_BLOCK=1)

    old, new = writers.start(site, 2, **released), writers.start(site, 2)
    assert together(old + new, lambda: hasattr(status(), "ready")) == [False] * 2 + [True] * 2
    for worker_id in range(4):  # Each has to move on, and to take a row that another has left.
        site.manage("snowflake_lease", "release", worker_id)
    time.sleep(2)
    writers.await_progress(old + new)
    assert [process(next_ticket, "t") for process in (old + new) * 2] == list(range(1, 9))
    assert writers.finish(old + new) < 0.05
