"""Wrong clocks, by way of libfaketime. The machine's own clock is never set."""

import json
import time

import pytest

from django_snowflake import decode, next_id, next_ids, status
from tests.conftest import on
from tests.support.remote import kept
from tests.support.servers import Chrony, FakeClock, Postgres, free_port, wait_for
from tests.support.site import Site

YEAR = 365 * 86400


def lateness(id_):
    return time.time() - decode(id_).created_at.timestamp()


@on("postgresql", "mariadb")
def test_hosts_an_hour_fast_and_slow_issue_in_order(site):
    site.install("app/__init__.py", "sleep_by_select")
    hosts = [site.process(**FakeClock(site.folder, error).env) for error in (3600, -3600, 0)]
    for host, error in zip(hosts, (3600, -3600, 0), strict=True):

        def scenario():
            next_id()
            return status().clock_offset_ms

        assert host(scenario) / 1000 == pytest.approx(-error, abs=1)
    ids = [time.sleep(0.05) or host(next_id) for host in hosts * 8]
    assert ids == sorted(ids)
    assert abs(lateness(ids[-1])) < 5


@on("sqlite", "postgresql")
@pytest.mark.parametrize("worker_id", [None, 7])
@pytest.mark.parametrize("back", [0.002, 0.4, 3600])
def test_a_host_clock_stepped_back(site, vendor, worker_id, back):
    site.install("app/__init__.py", "sleep_by_select")
    site.snowflake(WORKER_ID=worker_id, LEASE_TTL=1.5, LEASE_POOL="0-2")
    clock = FakeClock(site.folder)

    def issue():
        ids, gaps, end = [next_id()], [], time.monotonic() + 1.2
        while (before := time.monotonic()) < end:
            ids += next_ids(20)
            gaps.append(time.monotonic() - before)
            time.sleep(0.001)
        return ids, max(gaps)

    process = site.process(**clock.env)
    process(next_id)
    process.send(issue)
    time.sleep(0.2)
    clock.set(-back)
    first, stall = process.receive()
    assert process(lambda: time.time()) < time.time() - back + 0.001
    process.finish()
    clock.set(-2 * back)
    second, _ = site.process(**clock.env)(issue)

    assert len(set(first + second)) == len(first + second)
    assert stall < 0.35
    # With SQLite the host's clock is the database's, and IDs follow a step of over a TTL.
    if worker_id or vendor == "postgresql":
        assert first + second == sorted(first + second)


def test_the_database_clock_jumps_a_year_and_comes_back(tmp_path):
    server = Postgres()
    clock = FakeClock(server.folder)
    server.env = clock.env
    with server, Site(tmp_path, server.settings) as site:
        site.snowflake(LEASE_TTL=1, LEASE_POOL="0-1")
        process, ids = site.process(), []

        @process
        def _():
            from django_snowflake.signals import clock_corrected

            kept.jumps = []
            clock_corrected.connect(
                lambda correction_ms, **details: kept.jumps.append(correction_ms), weak=False
            )

        def follows(error):
            ids.extend(process(lambda: next_ids(100)))
            return abs(lateness(ids[-1]) + error) < 5

        for error in (0, YEAR, 0):
            clock.set(error)
            wait_for(lambda error=error: follows(error))
        assert len(set(ids)) == len(ids)
        assert decode(ids[0]).worker_id != decode(ids[-1]).worker_id
        assert "went back by more than LEASE_TTL" in process.log
        assert [
            round(ms / 1000 / YEAR) for ms in process(lambda: kept.jumps) if abs(ms) > 5000
        ] == [1, -1]
        stuck = f"[{decode(ids[0]).worker_id}] are spoken for far into the future"
        assert stuck in site.refusal("snowflake", "doctor")


@on("postgresql")
def test_a_suspend_drops_the_lease(site):
    site.install("app/__init__.py", "sleep_by_select")
    clock = FakeClock(site.folder)
    process = site.process(**clock.env)
    first = process(next_id)
    clock.set(30)  # The wall clock went on while the monotonic one stood still.

    def scenario():
        time.sleep(0.01)
        return next_id()

    second = process(scenario)
    assert second > first
    assert decode(second).worker_id != decode(first).worker_id
    wait_for(lambda: "suspended" in process.log)


def doctor(site, *arguments):
    result = site.try_manage("snowflake", "doctor", "--json", *arguments)
    report = json.loads(result.stdout)
    assert result.returncode == bool(report["problems"])
    return report


@on("postgresql")
def test_doctor_against_ntp_servers_and_databases(site):
    wrong = Postgres()
    wrong.env = FakeClock(wrong.folder, 90).env
    with Chrony(stratum=3) as good, Chrony(stratum=8) as worse, Chrony(None) as unset, wrong:
        ntp = ["--ntp", worse.address, "--ntp", good.address]
        report = doctor(site, *ntp)
        assert (report["problems"], report["clocks"]["best"]) == ([], f"ntp {good.address}")
        assert [source["stratum"] for source in report["clocks"]["sources"]] == [None, 8, 3]
        assert len(doctor(site)["clocks"]["sources"]) == 1

        site.settings(DATABASES={"default": site.database, "wrong": wrong.settings})
        report = doctor(site, *ntp)
        assert report["clocks"]["sources"][1]["offset_ms"] == pytest.approx(90_000, abs=200)
        assert len(report["problems"]) == 1
        assert "most sources: database wrong." in report["problems"][0]

        site.use(site.database)
        site.snowflake(LEASE_TIMEOUT=1.5)
        problems = doctor(site, "--ntp", unset.address, f"127.0.0.1:{free_port()}", ":1")[
            "problems"
        ]
        assert "not synchronized" in problems[0]
        assert ["could not be asked" in problem for problem in problems[1:]] == [True, True]

        site.install("app/__init__.py", "sleep_by_select")
        site.env |= FakeClock(site.folder, -60).env
        (problem,) = doctor(site, *ntp)["problems"]
        assert problem.startswith(("This host's clock is -60.0", "This host's clock is -59.9"))
