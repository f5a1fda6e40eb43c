"""A database that loses its latest writes while processes go on issuing."""

import sys
import time
from contextlib import suppress

import pytest

from django_snowflake import decode, next_id, status
from django_snowflake.tickets import next_ticket, next_tickets
from tests.support import writers
from tests.support.process import RemoteError, seconds_until_refused, together
from tests.support.releases import RELEASE_1_2, release_env
from tests.support.servers import MariaDB, MySQL, Postgres, wait_for

TTL = 4  # As in the fixture `cluster`.
FENCED = "may have lost writes"
on_each_server = pytest.mark.parametrize("kind", [Postgres, MariaDB, MySQL])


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


def test_survivors_keep_their_worker_ids_through_two_failovers(cluster):
    cluster.lag()
    old = writers.start(cluster.site, 7)  # The eighth worker ID is shared.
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
    time.sleep(1)  # MySQL tells a restored table by its creation time, which is in whole seconds.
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
def test_a_ticket_server_that_has_forgotten_goes_on_above_all_that_it_issued(cluster):
    site = cluster.site
    process = site.process()
    issued = process(next_tickets, "t", 8)
    cluster.lag()
    issued += process(next_tickets, "t", 50_000)
    assert process(next_ticket, "lost") == 1
    cluster.lose()
    assert max(issued) < site.process()(next_ticket, "t") < 1_001_000
    assert site.process()(next_ticket, "lost") == 1_000_001
    site.manage("snowflake_ticket", "sync", "new", "--above", 0)
    assert site.process()(next_ticket, "new") == 1


@on_each_server
def test_a_ticket_server_that_1_2_left_stopped_goes_on(cluster):
    site = cluster.site
    site.snowflake(TICKET_BLOCK=1, LEASE_TIMEOUT=2)
    old = site.process(**release_env(site, RELEASE_1_2))
    old(next_tickets, "t", 8)
    cluster.lag()
    assert old(next_tickets, "t", 32)[-1] == 40
    cluster.lose()
    with pytest.raises(RemoteError, match="failed over or restored"):
        old(next_ticket, "t")
    assert site.process()(next_ticket, "t") == 1_000_009

    def try_again():
        """After a timeout, a call waits only a moment for the server."""
        with suppress(RemoteError):
            return old(next_ticket, "t")

    assert wait_for(try_again) == 1_000_010


def test_a_dead_synchronous_standby_is_named_and_strands_one_backend_at_most(cluster):
    site, server = cluster.site, cluster.primary
    site.snowflake(LEASE_TIMEOUT=1)
    server.sql("ALTER SYSTEM SET synchronous_commit = local")
    server.sql("ALTER SYSTEM SET synchronous_standby_names = 'keeper'")
    server.sql("SELECT pg_reload_conf()")
    process = site.process()
    process(seconds_until_refused, next_id)
    wait_for(lambda: process(lambda: status().failures) >= 4)
    assert "synchronous standby (keeper)" in process(seconds_until_refused, next_id)[1]
    assert len(server.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'")) == 1
    server.sql("ALTER SYSTEM RESET synchronous_standby_names")
    server.sql("SELECT pg_reload_conf()")
    wait_for(lambda: process(lambda: status().ready))
    assert process(next_id) > 0


@pytest.mark.parametrize("kind", [Postgres, MariaDB])
def test_processes_of_an_earlier_release_share_the_tables(cluster):
    site = cluster.site
    released = release_env(site)
    site.snowflake(LEASE_POOL="0-3", LEASE_TTL=1, TICKET_BLOCK=1)

    old, new = writers.start(site, 2, **released), writers.start(site, 2)
    sources = together(old + new, lambda: sys.modules["django_snowflake"].__file__)
    assert ["release-" in source for source in sources] == [True, True, False, False]
    for worker_id in range(4):  # Each has to move on, and to take a row that another has left.
        site.manage("snowflake_lease", "release", worker_id)
    time.sleep(2)
    writers.await_progress(old + new)
    assert [process(next_ticket, "t") for process in (old + new) * 2] == list(range(1, 9))
    assert writers.finish(old + new) < 0.05
    assert not any(FENCED in process.log for process in old + new)
