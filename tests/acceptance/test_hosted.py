"""Servers that hide, forbid or do what hosted ones do. No guard may stop the site or go blind."""

import json
import signal
import time
from itertools import pairwise

import pytest

from django_snowflake import decode, next_id
from django_snowflake.tickets import next_ticket, next_tickets
from tests.support import hosted, writers
from tests.support.id_function import install
from tests.support.process import together
from tests.support.releases import release_env
from tests.support.servers import MariaDB, MySQL, Postgres
from tests.support.site import Site

FENCED = "To keep clear of forgotten leases"
SKIPPED = "may have lost writes, and skipped"


def limit(cluster, revoked):
    """Have the site use a role that lacks some functions. Returns the owner's settings."""
    site = cluster.site
    site.use(hosted.limited_role(cluster.primary, site.database, f"FUNCTION {revoked}"))
    return site.database


def started(site, **env):
    """A process that has read the settings, so that a test may change them."""
    process = site.process(**env)
    process.wait_until_started()
    return process


def signs(site):
    return json.loads(site.manage("snowflake", "doctor", "--json"))["signs"]


def is_dated_ahead(process):
    return process(lambda: decode(next_id()).created_at.timestamp() > time.time() + 1)


def test_neon_works_wakes_unnoticed_and_has_its_restore_noticed(tmp_path):
    with hosted.neon_like() as server, Site(tmp_path, server.new_database()) as site:
        assert not server.sql("SELECT FROM pg_stat_replication", site.database["NAME"])
        site.use(hosted.limited_role(server, site.database, f"FUNCTION {hosted.WAL_FUNCTIONS}"))
        site.snowflake(TICKET_BLOCK=1, LEASE_TIMEOUT=2)
        site.migrate()
        assert site.process()(lambda: next_id() and next_ticket("t")) == 1
        assert signs(site)["leases"]["goes_by"] == "Neon's timeline ID"

        server.restart()
        hosted.await_standby(server)
        woken = site.process()
        assert (is_dated_ahead(woken), woken(next_ticket, "t"), woken.log) == (False, 2, "")

        hosted.set_branch(server, "b" * 32)
        restored = site.process()
        assert is_dated_ahead(restored)
        assert restored(next_ticket, "t") == 1_000_003


@pytest.mark.parametrize("revoked", ["pg_walfile_name", "pg_control_system"])
def test_a_failover_is_noticed_without_the_timeline(cluster, revoked):
    site = cluster.site
    limit(cluster, revoked)
    site.snowflake(LEASE_POOL="0", TICKET_BLOCK=1)
    assert site.process()(next_tickets, "t", 16)[-1] == 16
    assert {sign["goes_by"] for sign in signs(site).values()} == {"the server's start time"}
    cluster.lag()
    old = writers.start(site, 1)
    assert old[0](next_tickets, "t", 5) == [17, 18, 19, 20, 21]
    writers.await_long_leases(old, 2)
    stalled = started(site)
    old[0].signal(signal.SIGSTOP)  # Otherwise it might write its lease back first.
    cluster.lose()
    ticks = stalled(lambda: [time.sleep(0.002) or next_id() >> 12 for _ in range(200)])
    assert stalled(next_ticket, "t") == 1_000_017
    stalled.finish()
    old[0].signal(signal.SIGCONT)
    assert not set(ticks) & set(writers.ticks(old[0]))
    assert FENCED in stalled.log + old[0].log


def test_a_server_that_restarts_whenever_it_wakes_does_not_use_up_32_bits(cluster):
    site = cluster.site
    limit(cluster, hosted.WAL_FUNCTIONS)
    site.snowflake(TICKET_BLOCK=1)
    process = site.process()
    tickets = [process(next_ticket, "t")]
    cluster.primary.restart()
    tickets.append(process(next_ticket, "t"))
    skipped = "UPDATE django_snowflake_ticket SET high_water = 265000000 WHERE name = '#origin'"
    cluster.primary.sql(skipped, cluster.name)  # As after 265 restarts.
    for _ in range(7):  # To us, each of these is a restart.
        cluster.primary.sql(
            "UPDATE django_snowflake_ticket SET high_water = 0 WHERE name = '#started'",
            cluster.name,
        )
        tickets.append(process(next_ticket, "t"))
    skips = [after - before - 1 for before, after in pairwise(tickets)]
    assert skips == [1_000_000] * 5 + [10_000] * 3
    cluster.primary.sql("VACUUM FULL django_snowflake_ticket", cluster.name)  # Not just a restart.
    assert process(next_ticket, "t") == tickets[-1] + 1_000_001


@pytest.mark.parametrize("owner_first", [True, False])
def test_roles_with_different_rights_see_the_same_server(cluster, owner_first):
    site = cluster.site
    site.snowflake(TICKET_BLOCK=1)
    owner = started(site)
    limit(cluster, "pg_control_system")
    both = [owner, started(site)][:: 1 if owner_first else -1]
    assert [process(next_ticket, "t") for process in both * 2] == [1, 2, 3, 4]
    assert not any(map(is_dated_ahead, both * 2))
    assert [process.log for process in both] == ["", ""]


@pytest.mark.parametrize("revoked", [None, "pg_control_system"])
def test_upgrading_sets_no_fence_and_stops_no_ticket(cluster, revoked):
    site = cluster.site
    cluster.primary.sql("DROP TABLE django_snowflake_lease", cluster.name)
    site.snowflake(TICKET_BLOCK=1)
    owner = started(site)
    if revoked:
        limit(cluster, revoked)
    released = release_env(site)
    processes = [site.process(**released), site.process(), owner] * 2
    assert [p(lambda: next_id() and next_ticket("t")) for p in processes] == [1, 2, 3, 4, 5, 6]
    site.env |= released
    assert "No problems found" in site.manage("snowflake", "doctor")
    assert not is_dated_ahead(site.process())
    assert {process.log for process in processes} == {""}


def test_a_standby_that_missed_even_the_table_is_noticed(cluster):
    cluster.primary.sql("DROP TABLE django_snowflake_lease", cluster.name)
    cluster.lag()
    cluster.lose()
    assert is_dated_ahead(cluster.site.process())


def test_truncating_and_restoring_the_data_is_noticed(cluster):
    site, server = cluster.site, cluster.primary
    site.snowflake(TICKET_BLOCK=1, TICKET_SKIP=100, LEASE_TTL=60)
    assert site.process()(next_ticket, "t") == 1
    server.dump(cluster.name)
    assert site.process()(lambda: next_id() and next_ticket("t")) == 2
    server.sql("TRUNCATE django_snowflake_lease, django_snowflake_ticket", cluster.name)
    server.restore(cluster.name, "--data-only")
    process = site.process()
    assert (is_dated_ahead(process), process(next_ticket, "t")) == (True, 102)


@pytest.mark.parametrize("kind", [Postgres, MariaDB])
def test_a_server_skips_once_however_many_race(cluster):
    site = cluster.site
    site.snowflake(TICKET_BLOCK=1, TICKET_SKIP="1,000")
    survivor = site.process()
    survivor(lambda: (next_tickets("t", 8), next_ticket("idle")))
    cluster.lag()
    assert survivor(lambda: [next_tickets("t", 32)[-1], next_ticket("lost")]) == [40, 1]
    cluster.lose()
    racers = [survivor, *site.processes(5)]
    assert sorted(together(racers, next_ticket, "t")) == list(range(1009, 1015))
    assert site.process()(lambda: [next_ticket("idle"), next_ticket("lost")]) == [1002, 1001]
    assert sum(process.log.count(f"{SKIPPED} 1000") for process in racers) == 1


def test_racing_processes_skip_once_for_a_new_start_time_and_outlast_a_dead_claim(cluster):
    site = cluster.site
    limit(cluster, hosted.WAL_FUNCTIONS)
    site.snowflake(TICKET_BLOCK=1, TICKET_SKIP=1000)
    racers = site.processes(6)
    assert sorted(together(racers, next_ticket, "t")) == list(range(1, 7))
    cluster.primary.restart()
    cluster.primary.sql(
        "INSERT INTO django_snowflake_ticket VALUES "
        "('#skipping', EXTRACT(EPOCH FROM now()) * 1000 + 1000, '')",
        cluster.name,
    )
    assert sorted(together(racers, next_ticket, "t")) == list(range(1007, 1013))


@pytest.mark.parametrize("kind", [MariaDB, MySQL])
def test_a_restore_and_optimize_table_each_skip_once(cluster):
    site, server = cluster.site, cluster.primary
    site.snowflake(TICKET_BLOCK=1, TICKET_SKIP=100)
    assert site.process()(next_ticket, "t") == 1
    server.dump(cluster.name)
    assert site.process()(next_ticket, "t") == 2
    time.sleep(1.1)  # A table's creation time is in whole seconds.
    server.restore(cluster.name)
    server.restart()
    assert site.process()(next_tickets, "t", 2) == [102, 103]
    time.sleep(1.1)
    server.sql("OPTIMIZE TABLE django_snowflake_ticket", cluster.name)
    assert site.process()(next_tickets, "t", 2) == [204, 205]


def test_a_restart_leaves_the_timeline_on_record_and_minds_no_used_up_sequence(cluster):
    site = cluster.site
    site.snowflake(TICKET_BLOCK=1, LEASE_TIMEOUT=2)
    owner = started(site)
    assert owner(next_ticket, "t") == 1
    site.manage("snowflake_ticket", "sync", "spent", "--above", 2**63 - 1)
    limit(cluster, "pg_control_system")
    cluster.primary.restart()
    assert site.process()(next_ticket, "t") == 1_000_002
    cluster.lag()
    cluster.lose()
    assert owner(next_ticket, "t") == 2_000_003


def test_a_server_that_is_replaced_after_a_restart_skips_first(cluster):
    site = cluster.site
    database = limit(cluster, hosted.WAL_FUNCTIONS)
    site.snowflake(TICKET_BLOCK=1, TICKET_SKIP=1000)
    assert site.process()(next_ticket, "t") == 1
    cluster.primary.restart()
    site.settings(DATABASES={"default": database, "new": cluster.primary.new_database()})
    site.snowflake(TICKET_SERVERS="new")
    site.manage("snowflake_ticket", "reconfigure")
    assert site.process()(lambda: [next_ticket("t"), next_ticket("lost")]) == [1002, 1001]


def test_an_id_function_tells_servers_apart_without_the_system_identifier(tmp_path, new_database):
    leases = new_database("postgresql")
    with Postgres() as first, Postgres() as second, Site(tmp_path, leases) as site:
        site.snowflake(LEASE_DATABASE="leases")

        def use(server):
            server.sql("CREATE DATABASE shop")
            database = leases | {"NAME": "shop", "PORT": server.port}
            limited = hosted.limited_role(server, database, "FUNCTION pg_control_system")
            site.settings(DATABASES={"default": limited, "leases": leases})

        use(first)
        install(site)
        assert decode(first.sql("SELECT snowflake_next_id()", "shop")[0][0]).worker_id == 7
        use(second)
        assert "is already reserved" in site.refusal("migrate")
