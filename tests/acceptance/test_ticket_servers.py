import json
import threading
import time
from itertools import chain

from django.db import connection

from django_snowflake.tickets import next_ticket
from tests.support.process import together
from tests.support.proxy import Proxy
from tests.support.remote import kept
from tests.support.servers import MariaDB, Postgres, Redis, wait_for


def start_drawing():
    def work():
        while not kept.stop.wait(0.001):
            try:
                kept.numbers.append(next_ticket("t"))
            except Exception as error:
                kept.errors.append(repr(error))

    kept.numbers, kept.errors, kept.stop = [], [], threading.Event()
    kept.thread = threading.Thread(target=work)
    kept.thread.start()


def recent_parities():
    return sorted({number % 2 for number in kept.numbers[-200:]})


def use(site, a, b):
    site.settings(DATABASES={"default": a, "b": b})
    site.snowflake(TICKET_SERVERS=["default", "b"], TICKET_BLOCK=40)
    site.manage("snowflake_ticket", "sync")


def await_parities(processes, parities):
    """Every process draws from just these servers, within the 30 s that are promised."""
    wait_for(lambda: all(p(recent_parities) == parities for p in processes), 30, parities)


def finish(processes):

    def scenario():
        kept.stop.set()
        kept.thread.join()
        return kept.numbers, kept.errors

    results = together(processes, scenario)
    assert [errors for _, errors in results] == [[]] * len(processes)
    numbers = list(chain(*(numbers for numbers, _ in results)))
    assert len(set(numbers)) == len(numbers)
    print(f"{len(numbers):,} tickets")
    return numbers


def test_each_server_is_killed_in_turn_under_load(site):
    with Postgres("synchronous_commit=off") as odd, MariaDB() as even:
        use(site, odd.new_database(), even.new_database())
        processes = site.processes(8)
        together(processes, start_drawing)
        await_parities(processes, [0, 1])
        for server, left in [(odd, 0), (even, 1)]:
            server.crash()
            await_parities(processes, [left])
            latecomer = site.process()
            latecomer(start_drawing)
            processes.append(latecomer)
            time.sleep(1)
            server.start()
            await_parities(processes, [0, 1])
        numbers = finish(processes)
        rows = json.loads(site.manage("snowflake_ticket", "--json"))
        for row in rows:
            own = [number for number in numbers if number % 2 == row["offset"] % 2]
            assert max(own) <= int(row["high_water"])


def test_a_server_that_hangs_is_passed_over(site, new_database):
    with Proxy(new_database("postgresql")) as odd, Proxy(new_database("mariadb")) as even:
        use(site, odd.settings, even.settings)
        processes = site.processes(2)
        together(processes, start_drawing)
        for proxy, mode, left in [(odd, "deaf", 0), (even, "silent", 1)]:
            await_parities(processes, [0, 1])
            proxy.mode = mode
            await_parities(processes, [left])
            assert max(process(lambda: threading.active_count()) for process in processes) <= 6
            proxy.mode = "open"
        await_parities(processes, [0, 1])
        finish(processes)


def test_a_query_cache_does_not_hide_rows_that_were_loaded(site):
    site.models("order")
    site.migrate()

    def load(key):
        connection.cursor().execute("INSERT INTO app_order (id) VALUES (%s)", [key])

    with Redis() as redis:
        site.settings(
            INSTALLED_APPS=[*site.setting("INSTALLED_APPS"), "cacheops"],
            CACHEOPS_REDIS=f"redis://127.0.0.1:{redis.port}",
            CACHEOPS={"app.*": {"ops": "all", "timeout": 600}},
        )
        site.process()(load, 5000)
        assert "above 5000" in site.manage("snowflake_ticket", "sync")
        site.process()(load, 6000)
        assert "above 6000" in site.manage("snowflake_ticket", "sync")
