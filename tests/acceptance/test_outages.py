import time

import pytest

from tests.conftest import on
from tests.support.proxy import Proxy
from tests.support.site import RemoteError

RESOURCES = "threading.active_count(), len(os.listdir('/dev/fd'))"


@on("postgresql", "mariadb")
@pytest.mark.parametrize("fault", ["refusing", "silent", "deaf"])
def test_ids_last_until_the_window_ends_and_return_with_the_database(site, fault):
    with Proxy(site.database) as proxy:
        site.use(proxy.settings)
        site.snowflake(LEASE_TTL=3, LEASE_TIMEOUT=1)
        process = site.process()
        first = process("next_id()")
        threads, files = process(RESOURCES)
        proxy.mode = fault
        left = process("status().seconds_left")
        with pytest.raises(RemoteError, match="WorkerUnavailable"):
            process("""
                started = time.monotonic()
                while last := next_id():
                    served = time.monotonic()
                    time.sleep(0.01)
            """)
        assert process("served - started") == pytest.approx(left, abs=0.5)
        assert process("time.monotonic() - served") < 1.5

        process.send(f"""
            from concurrent.futures import ThreadPoolExecutor
            most = []
            with ThreadPoolExecutor(8) as callers:
                for _ in range(6):
                    calls = [callers.submit(next_id) for _ in range(8)]
                    assert all(type(call.exception()) is WorkerUnavailable for call in calls)
                    most.append(({RESOURCES}))
            max(most)[0], max(files for _, files in most), status().failures, status().last_error
        """)
        connections = max(time.sleep(0.05) or proxy.connections for _ in range(100))
        most_threads, most_files, failures, error = process.receive()
        assert most_threads <= threads + 8 + 1  # The callers, and one watchdog.
        assert most_files <= files + 3
        assert connections <= 2
        assert failures >= 3
        assert "'default'" in error

        proxy.mode = "open"
        assert process("time.sleep(1.5); next_id()") > process("last") > first
        assert process("status().last_error") is None


@on("postgresql")
def test_a_locked_table_piles_up_no_connections(site, postgresql):
    site.snowflake(LEASE_TIMEOUT=0.3)
    site.manage("snowflake_lease", "init")
    process, name = site.process(), site.database["NAME"]
    with postgresql.connect(name) as blocker, blocker.transaction():
        blocker.execute("LOCK django_snowflake_lease")
        for _ in range(10):
            with pytest.raises(RemoteError, match="WorkerUnavailable"):
                process("next_id()")
        count = f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{name}'"
        assert postgresql.sql(count)[0][0] <= 3


@on("postgresql")
def test_a_silent_database_does_not_hold_up_the_exit(site):
    with Proxy(site.database) as proxy:
        site.use(proxy.settings)
        site.snowflake(LEASE_TIMEOUT=1)
        process = site.process()
        process("next_id()")
        proxy.mode = "deaf"
        process.finish()
        assert process.popen.returncode == 0


@on("postgresql")
def test_3000_starts_and_stops(site, postgresql):
    site.snowflake(LEASE_POOL="0-3")
    process = site.process()
    process("from django_snowflake.runtime import release; ids = [next_id()]; release()")
    before = process(RESOURCES)
    for _ in range(6):
        process("for _ in range(500): ids.append(next_id()); release()")
    assert process(RESOURCES) == before
    assert process("ids == sorted(set(ids)), status().leases_acquired") == [True, 3001]
    count = f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{site.database['NAME']}'"
    assert postgresql.sql(count)[0][0] <= 1
