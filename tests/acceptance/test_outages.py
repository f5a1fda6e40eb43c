import threading
import time
from pathlib import Path

import pytest

from django_snowflake import WorkerUnavailable, next_id, status
from django_snowflake.runtime import release
from tests.conftest import on
from tests.support.process import RemoteError
from tests.support.proxy import Proxy
from tests.support.remote import kept
from tests.support.servers import wait_for


def resources():
    return threading.active_count(), len(list(Path("/dev/fd").iterdir()))


@on("postgresql", "mariadb")
@pytest.mark.parametrize("fault", ["refusing", "silent", "deaf"])
def test_ids_last_until_the_window_ends_and_return_with_the_database(site, fault):
    with Proxy(site.database) as proxy:
        site.use(proxy.settings)
        site.snowflake(LEASE_TTL=3, LEASE_TIMEOUT=1)
        process = site.process()
        first = process(next_id)
        threads, files = process(resources)
        proxy.mode = fault
        left = process(lambda: status().seconds_left)

        def issue_until_refused():
            kept.started = time.monotonic()
            while True:
                kept.last = next_id()
                kept.served = time.monotonic()
                time.sleep(0.01)

        with pytest.raises(RemoteError, match="WorkerUnavailable"):
            process(issue_until_refused)
        assert process(lambda: kept.served - kept.started) == pytest.approx(left, abs=0.5)
        assert process(lambda: time.monotonic() - kept.served) < 1.5

        def call_on_eight_threads():
            from concurrent.futures import ThreadPoolExecutor

            most = []
            with ThreadPoolExecutor(8) as callers:
                for _ in range(6):
                    calls = [callers.submit(next_id) for _ in range(8)]
                    assert all(type(call.exception()) is WorkerUnavailable for call in calls)
                    most.append(resources())
                    time.sleep(1)
            return (
                max(most)[0],
                max(files for _, files in most),
                status().failures,
                status().last_error,
            )

        process.send(call_on_eight_threads)
        connections = max(time.sleep(0.05) or proxy.connections for _ in range(100))
        most_threads, most_files, failures, error = process.receive()
        assert most_threads <= threads + 8 + 1  # The callers, and one watchdog.
        assert most_files <= files + 3
        assert connections <= 2
        assert failures >= 3
        assert "'default'" in error

        proxy.mode = "open"
        failures = process(lambda: status().failures)
        # A try that is under way may still fail, which takes PostgreSQL's driver two seconds.
        wait_for(lambda: process(lambda: status().ready), 5)
        assert process(lambda: status().failures) <= failures + 1
        assert process(next_id) > process(lambda: kept.last) > first
        assert process(lambda: status().last_error) is None


@on("postgresql")
def test_a_locked_table_piles_up_no_connections(site, postgresql):
    site.snowflake(LEASE_TIMEOUT=0.3)
    site.manage("snowflake_lease", "init")
    process, name = site.process(), site.database["NAME"]
    with postgresql.connect(name) as blocker, blocker.transaction():
        blocker.execute("LOCK django_snowflake_lease")
        for _ in range(10):
            with pytest.raises(RemoteError, match="WorkerUnavailable"):
                process(next_id)
        count = f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{name}'"
        assert postgresql.sql(count)[0][0] <= 3


@on("postgresql")
def test_a_silent_database_does_not_hold_up_the_exit(site):
    with Proxy(site.database) as proxy:
        site.use(proxy.settings)
        site.snowflake(LEASE_TIMEOUT=1)
        process = site.process()
        process(next_id)
        proxy.mode = "deaf"
        process.finish()
        assert process.popen.returncode == 0


@on("postgresql")
def test_300_starts_and_stops(site, postgresql):
    site.snowflake(LEASE_POOL="0-3")
    process = site.process()

    @process
    def _():
        kept.ids = [next_id()]
        release()

    before = process(resources)
    for _ in range(6):

        @process
        def _():
            for _ in range(50):
                kept.ids.append(next_id())
                release()

    assert process(resources) == before
    assert process(lambda: (kept.ids == sorted(set(kept.ids)), status().leases_acquired)) == [
        True,
        301,
    ]
    count = f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{site.database['NAME']}'"
    assert postgresql.sql(count)[0][0] <= 1
