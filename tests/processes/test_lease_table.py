import json
import os
import re
import signal
import time

import pytest
from django.core.management import call_command
from django.db import connection, transaction

from django_snowflake import Layout, WorkerUnavailable, decode, next_id, reset, status
from tests.conftest import on
from tests.support.process import RemoteError, together
from tests.support.remote import app
from tests.support.servers import wait_for
from tests.support.site import Site, sqlite


def try_to_lease():
    try:
        return decode(next_id()).worker_id
    except WorkerUnavailable as error:
        return str(error)


@on()
def test_a_race_to_create_the_table_has_one_layout_win(site, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("rival"), site.database) as rival:
        rival.snowflake(EPOCH="2020-01-01T00:00Z")
        results = together([*site.processes(3), *rival.processes(3)], try_to_lease)
    winners, losers = sorted([results[:3], results[3:]], key=lambda side: type(side[0]) is str)
    assert len({int(worker_id) for worker_id in winners}) == 3
    assert all("snowflake change-layout" in error for error in losers)


@on("postgresql")
def test_search_paths_share_one_table(site, postgresql, tmp_path_factory):
    postgresql.sql("CREATE SCHEMA a; CREATE SCHEMA b", site.database["NAME"])
    with Site(tmp_path_factory.mktemp("other")) as other:
        for tenant, schema in ((site, "a"), (other, "b")):
            tenant.use(site.database | {"OPTIONS": {"options": f"-c search_path={schema}"}})
            tenant.snowflake(LEASE_POOL="0-3")
        assert sorted(together(site.processes(2) + other.processes(2), try_to_lease)) == [
            0,
            1,
            2,
            3,
        ]
    site.snowflake(LEASE_TABLE="b.leases")
    site.manage("snowflake", "new")
    tables = "SELECT schemaname, tablename FROM pg_tables WHERE tablename ~ 'lease' ORDER BY 1"
    assert postgresql.sql(tables, site.database["NAME"]) == [
        ("b", "leases"),
        ("public", "django_snowflake_lease"),
    ]


@on("postgresql")
def test_with_djangos_pool_exhausted(site):
    pool = {"min_size": 1, "max_size": 1, "timeout": 30}
    site.use(site.database | {"OPTIONS": {"pool": pool, "server_side_binding": True}})
    site.settings(INSTALLED_APPS=["django.contrib.postgres", "django_snowflake", "app"])
    site.migrate()

    def scenario():
        with transaction.atomic():
            app.Post.objects.create()
        return connection.pool.get_stats()["pool_available"], app.Post.objects.count()

    assert site.process()(scenario) == [0, 1]


@on("postgresql")
def test_a_lease_never_blocks_dropping_the_database(site, postgresql):
    site.process()(next_id)
    postgresql.sql(f"DROP DATABASE {site.database['NAME']}")
    assert not postgresql.sql(
        f"SELECT 1 FROM pg_database WHERE datname = '{site.database['NAME']}'"
    )


@on("postgresql")
def test_a_read_only_server_is_named(site, postgresql):
    site.snowflake(LEASE_TIMEOUT=1)
    postgresql.sql(f"ALTER DATABASE {site.database['NAME']} SET default_transaction_read_only = on")
    assert "is read-only" in site.process()(try_to_lease)


@on("postgresql")
def test_lease_writes_are_durable_whatever_the_server_says(site, postgresql):
    name = site.database["NAME"]
    postgresql.sql(f"ALTER DATABASE {name} SET synchronous_commit = off")
    site.manage("snowflake_lease", "init")
    check = "CHECK (current_setting('synchronous_commit') = 'on')"
    postgresql.sql(f"ALTER TABLE django_snowflake_lease ADD {check} NOT VALID", name)
    assert type(site.process()(try_to_lease)) is int


@on("mariadb", "mysql")
def test_the_servers_time_zone_does_not_matter(site):
    process = site.process()
    assert abs(process(lambda: decode(next_id()).created_at.timestamp() - time.time())) < 5
    assert abs(process(lambda: status().clock_offset_ms)) < 500


def test_an_unsupported_vendor_is_pointed_to_worker_id(site):
    site.write("exotic/__init__.py", "")
    site.install("exotic/base.py", "exotic_backend")
    site.use(site.database | {"ENGINE": "exotic"})
    output = site.refusal("check")
    assert "django_snowflake.E007" in output
    assert "WORKER_ID" in output
    site.snowflake(WORKER_ID=1)
    site.migrate()
    assert site.process()(lambda: app.Post.objects.create().decoded_id.worker_id) == 1


@on("sqlite", "postgresql")
def test_flush_dumpdata_and_loaddata_leave_leases_alone(site):
    site.manage("makemigrations", "app")
    site.migrate()
    process = site.process()
    id_ = process(lambda: app.Post.objects.create().id)
    holders = {worker: lease["pid"] for worker, lease in site.leases().items()}
    site.manage("dumpdata", "--all", "-o", "dump.json")
    assert [row["pk"] for row in json.loads((site.folder / "dump.json").read_text())] == [id_]
    site.manage("flush", "--noinput")
    site.manage("loaddata", "dump.json")
    assert {worker: lease["pid"] for worker, lease in site.leases().items()} == holders
    assert process(lambda: app.Post.objects.get().id) == id_


@on("sqlite", "postgresql")
def test_changing_the_layout(site):
    assert "nothing to change" in site.manage("snowflake", "change-layout")
    site.snowflake(LAYOUT="tsid")
    old = site.process()
    old_id = old(next_id)
    site.snowflake(LAYOUT="twitter")
    new = site.process()
    with pytest.raises(RemoteError, match="snowflake change-layout"):
        new(next_id)
    assert "are live" in site.refusal("snowflake", "change-layout", "--noinput")
    old.finish()
    assert "Nothing was changed" in site.refusal("snowflake", "change-layout")
    output = site.manage("snowflake", "change-layout", stdin="yes\r\n")
    assert f"decode(id, layout={Layout.preset('tsid')!r})" in output
    assert "wrong times" in output

    def scenario():
        time.sleep(1)
        return next_id()

    assert new(scenario) > old_id


def test_a_holder_that_slept_through_a_layout_change_issues_nothing(site):
    site.snowflake(LAYOUT="tsid", LEASE_TTL=0.3)
    sleeper = site.process()
    sleeper(next_id)

    def scenario():
        from django_snowflake.db import sqlite

        sqlite.before_fork()  # So that it is not stopped with the file locked.
        os.kill(os.getpid(), signal.SIGSTOP)
        sqlite.after_fork()

    sleeper.send(scenario)
    site.snowflake(LAYOUT="twitter")
    wait_for(lambda: site.try_manage("snowflake", "change-layout", "--noinput").returncode == 0)
    sleeper.signal(signal.SIGCONT)
    sleeper.receive()
    assert "snowflake change-layout" in sleeper(try_to_lease)


@pytest.mark.parametrize(("row_id", "refusal"), [(-1, "another command"), (5, "5 is in use")])
def test_a_layout_change_gives_way_to_a_write_that_comes_between_its_steps(site, row_id, refusal):
    site.snowflake(LAYOUT="tsid", LEASE_POOL="5", LEASE_TTL=0.3)
    holder = site.process()
    holder(next_id)
    holder(reset)
    wait_for(lambda: site.leases()[5]["state"] == "expired")
    site.snowflake(LAYOUT="twitter")

    def scenario():
        from django_snowflake.workers.table import LeaseTable

        swap = LeaseTable.swap

        def swap_too_late(table, old, new):
            if old.worker_id == row_id:
                swap(table, old, old._replace(reserved_until=old.reserved_until + 1))
            return swap(table, old, new)

        LeaseTable.swap = swap_too_late
        call_command("snowflake", "change-layout", "--noinput")

    with pytest.raises(RemoteError, match=refusal):
        site.process()(scenario)
    site.snowflake(LAYOUT="tsid")
    assert site.process()(try_to_lease) == 5


def test_changing_a_state_file_to_a_layout_with_lower_ids(site):
    site.snowflake(WORKER_ID=7)
    site.manage("snowflake", "new")
    site.snowflake(LAYOUT="js53")
    assert "snowflake change-layout" in site.refusal("snowflake", "doctor")
    assert "could come to equal them" in site.refusal("snowflake", "change-layout", "--noinput")
    site.manage("snowflake", "change-layout", "--noinput", "--allow-lower-ids")
    assert decode(site.manage("snowflake", "new"), "js53").worker_id == 7


@on("postgresql")
def test_leases_in_a_file_beside_a_server_have_to_be_asked_for(site):
    site.settings(DATABASES={"default": sqlite(site.folder / "db"), "data": site.database})
    assert "django_snowflake.E007" in site.refusal("migrate")
    for alias in ("data", "default"):
        site.snowflake(LEASE_DATABASE=alias)
        assert "no issues" in site.manage("check")


@on("sqlite", "postgresql")
@pytest.mark.parametrize("options", [{}, {"WORKER_ID": 7}, {"LEASE_DATABASE": "leases"}])
def test_a_layout_that_changes_after_the_first_id_stops_the_deploy(site, options):
    site.settings(DATABASES={"default": site.database, "leases": sqlite(site.folder / "leases")})
    site.snowflake(LAYOUT="js53", **options)
    site.migrate()
    site.snowflake(LAYOUT="twitter")
    site.migrate()
    site.manage("snowflake", "new")
    site.snowflake(LAYOUT="js53")
    for command in (["migrate"], ["check", "--database", "default"]):
        assert re.search("E013.*Restore LAYOUT.*snowflake change-layout", site.refusal(*command))
    site.manage("snowflake", "change-layout", "--noinput", "--allow-lower-ids")
    site.migrate()
