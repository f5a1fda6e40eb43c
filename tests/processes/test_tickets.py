import asyncio
import json
import os
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from io import StringIO
from itertools import chain
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction

from django_snowflake import WorkerUnavailable, reset
from django_snowflake.operations import FillIds
from django_snowflake.tickets import next_ticket, next_tickets
from tests.conftest import on
from tests.support.process import RemoteError, bare_fork, together
from tests.support.proxy import Proxy
from tests.support.remote import app
from tests.support.servers import wait_for
from tests.support.site import sqlite


@pytest.fixture
def site(site):
    site.models("order")
    others = {alias: sqlite(site.folder / alias) for alias in "abc"}
    site.settings(DATABASES={"default": site.database, **others})
    return site


def listed(site):
    rows = json.loads(site.manage("snowflake_ticket", "--json"))
    return {(row["sequence"], row["server"]): int(row["high_water"]) for row in rows}


def draw(site, count=1):
    return site.process()(lambda: [next_ticket("t") for _ in range(count)])


@on()
def test_no_settings_are_needed_and_nothing_is_issued_again(site):
    site.migrate()
    first = site.process()

    def scenario():
        with transaction.atomic():
            app.Order.objects.create(id=-1)  # SQLite's write lock is now held.
            ids = [app.Order.objects.create().id for _ in range(3)]
            transaction.set_rollback(True)
        return ids

    rolled_back = first(scenario)
    assert rolled_back == [1, 2, 3]
    assert first(lambda: app.Order().id) == 4
    first.kill()
    assert (
        4 < site.process()(lambda: app.Order.objects.create().id) <= 25
    )  # A short life wastes few.


def test_two_servers_take_turns(site):
    site.snowflake(TICKET_SERVERS=["a", "b"], TICKET_BLOCK=1)
    assert "No ticket" in site.manage("snowflake_ticket")
    assert draw(site, 6) == [1, 2, 3, 4, 5, 6]
    assert listed(site) == {("t", "a"): 5, ("t", "b"): 6}
    assert site.manage("snowflake_ticket").splitlines()[2].split() == ["t", "b", "2", "2", "6"]


def test_blocks_grow_with_demand_up_to_the_cap(site):
    site.snowflake(TICKET_BLOCK=1000)
    process = site.process()
    assert process(
        lambda: (next_tickets("t", 0), next_tickets("t", 2500) == list(range(1, 2501)))
    ) == [
        [],
        True,
    ]
    assert process(lambda: [next_ticket("t") for _ in range(9100)] == list(range(2501, 11601)))
    process.finish()
    assert 12_000 <= listed(site)["t", "default"] <= 13_100


@pytest.mark.parametrize("block", [1, 1000])
def test_threads_and_processes_racing_from_blank_servers(site, new_database, block):
    servers = {"a": new_database("postgresql"), "b": new_database("mariadb")}
    site.settings(DATABASES={"default": site.database, **servers})
    site.snowflake(TICKET_SERVERS="a, b", TICKET_BLOCK=block, LEASE_TIMEOUT=30)

    def work(_):
        return [next_ticket("t") for _ in range(3 * block)] + next_tickets("t", 2 * block)

    def on_four_threads():
        sys.setswitchinterval(1e-5)
        return list(chain(*ThreadPoolExecutor(4).map(work, range(4))))

    numbers = list(chain(*together(site.processes(3), on_four_threads)))
    assert len(set(numbers)) == len(numbers) == 60 * block
    assert {number % 2 for number in numbers} == {0, 1}


@pytest.mark.parametrize("fork", [os.fork, bare_fork])
def test_neither_a_forked_child_nor_a_reset_process_uses_the_block(site, fork):

    def scenario():
        next_ticket("t")
        while threading.active_count() > 1:
            time.sleep(0.01)
        read, write = os.pipe()
        if fork() == 0:
            os.write(write, b"%d" % next_ticket("t"))
            os._exit(0)
        return [int(os.read(read, 99)), next_ticket("t"), reset() or next_ticket("t")]

    child, parent, after_reset = site.process()(scenario)
    assert parent == 2
    assert 8 < child < after_reset


@on()
@pytest.mark.slow
def test_adoption_starts_above_the_rows_and_sync_passes_a_dump(site):
    site.settings(ORDER_COUNTS=True)
    site.manage("makemigrations", "app")
    site.migrate()
    site.process()(lambda: app.Order.objects.bulk_create([app.Order(id=7), app.Order(id=500)]))
    site.settings(ORDER_COUNTS=False, ORDER_HAS_NUMBER=True)
    site.manage("makemigrations", "app", "--noinput")
    site.migration("0003_fill", FillIds("order", "number"))
    site.migrate()
    site.manage("makemigrations", "--check")
    process = site.process()
    assert process(lambda: list(app.Order.objects.order_by("id").values_list())) == [
        [7, 1],
        [500, 2],
    ]

    async def view():
        return app.Order().id

    assert process(lambda: asyncio.run(view())) == 501

    process(lambda: app.Order.objects.create(id=9000, number=3))
    assert site.manage("snowflake_ticket", "sync").splitlines() == [
        "app.order.id now goes on above 9000.",
        "app.order.number already goes on above 3.",
    ]
    process(lambda: app.Order.objects.all().delete())
    site.manage("snowflake_ticket", "sync", "app.order.id", "--above", "1,000")
    assert site.process()(lambda: app.Order().id) == 9001


@on("sqlite", "postgresql")
def test_a_migration_draws_before_another_table_of_the_sequence_exists(site):
    site.settings(ORDER_SEQUENCE="t")
    site.write("app/migrations/__init__.py", "")
    site.install("app/migrations/0001_draw.py", "ticket_migration")
    assert "drew 1" in site.manage("migrate")


@pytest.mark.slow
def test_sync_refuses_what_it_cannot_do(site):
    assert "No TicketField uses" in site.refusal("snowflake_ticket", "sync", "ordres")
    assert "needs the names" in site.refusal("snowflake_ticket", "sync", "--above", "5")
    assert "not an ID" in site.refusal("snowflake_ticket", "sync", "t", "--above", "lots")
    site.manage("snowflake_ticket", "sync", "t", "--above", 2**63 - 2)
    site.snowflake(LEASE_TIMEOUT=1.5)
    process = site.process()
    assert process(lambda: next_ticket("t")) == 2**63 - 1
    with pytest.raises(RemoteError, match="has reached"):
        process(lambda: next_ticket("t"))


def test_sync_tells_a_mistyped_sequence_from_a_new_one(site):
    def sync(*arguments):
        try:
            call_command(
                "snowflake_ticket", "sync", *arguments, "--above", "50", stdout=(out := StringIO())
            )
        except CommandError as error:
            return str(error)
        return out.getvalue()

    process = site.process()
    assert process(sync, "labels") == "labels is a new sequence, and starts above 50.\n"
    assert process(sync, "labels") == "labels already goes on above 50.\n"
    for typed in ("lables", "Labels", "label"):
        assert "Did you mean 'labels'?" in process(sync, "other", typed)
    assert "Did you mean 'app.order.id'?" in process(sync, "order")
    for arguments in (["tables", "--new"], ["bills-2026"], ["bills-2027"]):
        assert "is a new sequence" in process(sync, *arguments)
    assert {name for name, _ in listed(site)} == {"labels", "tables", "bills-2026", "bills-2027"}


@pytest.mark.parametrize("servers", ["b,a", "a", "a,b,c", "c,a,b", "default"])
def test_a_changed_list_is_refused_until_reconfigured(site, servers):
    site.snowflake(TICKET_SERVERS="a,b")
    before = draw(site, 50)
    site.snowflake(TICKET_SERVERS=servers)
    with pytest.raises(RemoteError, match=r"TICKET_SERVERS.*reconfigure"):
        draw(site)
    if retired := sorted({"a", "b"} - set(servers.split(","))):
        assert "--retire" in site.refusal("snowflake_ticket", "reconfigure")
    site.manage("snowflake_ticket", "reconfigure", *(["--retire", *retired] if retired else []))
    assert min(draw(site, 50)) > max(before)
    site.snowflake(TICKET_SERVERS="a,b", LEASE_TIMEOUT=1)
    with pytest.raises(RemoteError, match="reconfigure"):
        draw(site)


def test_the_default_server_is_retired_unasked(site):
    before = draw(site, 3)
    site.snowflake(TICKET_SERVERS="a,b")
    assert "must be in DATABASES" in site.refusal("snowflake_ticket", "reconfigure", "--retire=a")
    site.manage("snowflake_ticket", "reconfigure")
    assert min(draw(site, 3)) > max(before)


def test_a_new_lease_database_goes_by_what_the_servers_remember(site):
    site.snowflake(TICKET_SERVERS="a,b")
    draw(site, 20)
    site.snowflake(TICKET_SERVERS="a", LEASE_DATABASE="c")
    assert "server 2 is not among" in site.refusal("snowflake_ticket", "reconfigure")


def test_a_server_that_lost_its_table_does_not_start_again(site):
    site.snowflake(TICKET_SERVERS="a,b", TICKET_BLOCK=1)
    draw(site, 4)
    (site.folder / "b-snowflake").unlink()
    process = site.process()
    assert process(lambda: next_tickets("t", 3)) == [5, 7, 9]
    assert "has lost its ticket table" in process.log
    assert "--force" in site.refusal("snowflake_ticket", "reconfigure")
    assert "--above" in site.try_manage("snowflake_ticket", "reconfigure", "--force").stderr
    assert draw(site, 2) == [11, 10]


@pytest.mark.parametrize(("first", "lease_database"), [("default", "default"), ("a", "c")])
def test_a_table_lost_together_with_the_roster_is_noticed(site, first, lease_database):
    site.snowflake(TICKET_SERVERS=[first, "b"], TICKET_BLOCK=1)
    draw(site, 4)
    site.snowflake(LEASE_DATABASE=lease_database)
    Path(f"{site.database['NAME'] if first == 'default' else site.folder / 'a'}-snowflake").unlink()
    process = site.process()
    assert process(lambda: next_tickets("t", 3)) == [6, 8, 10]
    assert "no roster" in process.log


def test_a_retired_lease_database_stays_retired(site):
    before = draw(site, 3)
    site.snowflake(LEASE_DATABASE="a")
    site.manage("snowflake_ticket", "reconfigure", "--retire", "default")
    assert min(draw(site, 3)) > max(before)
    site.snowflake(LEASE_DATABASE="default")
    with pytest.raises(RemoteError, match="'default' has been retired"):
        draw(site)


def test_a_server_that_has_not_had_a_turn_stands_in_for_a_locked_lease_database(site):
    site.snowflake(TICKET_SERVERS="default,b", TICKET_BLOCK=1, LEASE_TIMEOUT=10)
    (first,) = draw(site)
    with closing(sqlite3.connect(f"{site.database['NAME']}-snowflake")) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert draw(site)[0] in {2, 4} - {first}


def test_a_server_that_is_silent_from_the_start_is_passed_over(site, new_database):
    with Proxy(new_database("postgresql")) as proxy:
        proxy.mode = "silent"
        site.settings(DATABASES={"default": site.database, "b": proxy.settings})
        site.snowflake(TICKET_SERVERS="default,b")
        assert draw(site, 2) == [1, 3]


@on("postgresql")
def test_the_timeout_is_for_a_statement_and_not_for_a_whole_command(site):
    site.snowflake(LEASE_TIMEOUT=1)

    def scenario():
        from django_snowflake import conf
        from django_snowflake.tickets import maintenance

        maintenance.highest_by_sequence = lambda: time.sleep(1.5) or {"t": 70}  # A slow table.
        return maintenance.reconfigure(conf.get(), [], force=False), next_ticket("t")

    assert site.process()(scenario) == [[], 71]


def test_a_draw_while_models_are_imported_does_not_hide_their_rows(site):
    site.migrate()
    site.process()(lambda: app.Order.objects.create(id=500).id)
    site.settings(ORDER_DRAWS_AT_IMPORT=True)
    site.env["PYTHONWARNINGS"] += ",ignore:Accessing the database during app initialization"
    assert site.process()(lambda: app.Order().id) == 501


def test_one_database_under_two_aliases(site):
    site.settings(DATABASES={"default": site.database, "a": site.database})
    site.snowflake(TICKET_SERVERS="default,a", TICKET_BLOCK=1)
    with pytest.raises(RemoteError, match="has been server 1 of 2"):
        draw(site, 2)
    assert "the same one" in site.refusal("snowflake_ticket", "reconfigure")


def test_a_block_is_fetched_ahead_even_if_the_thread_was_just_ending(site):
    def use_half_a_block_as_the_thread_ends():
        from threading import Event

        from django_snowflake.tickets.supply import Fetcher

        fetch, ending, ordered = Fetcher._fetch, Event(), Event()

        def fetch_and_pause_at_the_end(fetcher):
            if (pause := fetch(fetcher)) is None:
                ending.set()
                ordered.wait()
            return pause

        Fetcher._fetch = fetch_and_pause_at_the_end
        numbers = next_tickets("t", 1)
        ending.wait()
        numbers += next_tickets("t", 4)
        ordered.set()
        return numbers

    assert site.process()(use_half_a_block_as_the_thread_ends) == [1, 2, 3, 4, 5]
    wait_for(lambda: listed(site)["t", "default"] > 8, what="fetching ahead")


@pytest.mark.parametrize("mode", ["refusing", "silent"])
def test_with_every_server_down_blocks_are_used_then_an_error_then_recovery(
    site, new_database, mode
):
    with Proxy(new_database("postgresql")) as proxy:
        site.settings(DATABASES={"default": site.database, "a": proxy.settings})
        site.snowflake(TICKET_SERVERS="a", LEASE_TIMEOUT=1)
        process = site.process()
        assert process(lambda: next_tickets("t", 5)) == [1, 2, 3, 4, 5]
        wait_for(lambda: listed(site)["t", "a"] > 8, what="fetching ahead")
        proxy.mode = mode
        assert process(lambda: next_tickets("t", 11)) == list(range(6, 17))
        with pytest.raises(RemoteError, match=r"WorkerUnavailable.*\(1 s\).*'a'.*can be reached"):
            process(lambda: next_ticket("t"))
        assert "'a'" in site.refusal("snowflake_ticket")
        proxy.mode = "open"
        assert process(first_ticket_once_it_answers) == 17


@on("postgresql")
def test_a_table_that_cannot_be_read_stops_its_field(site):
    site.settings(DATABASES={"default": site.database | {"NAME": "missing"}})
    site.manage("check")
    with pytest.raises(RemoteError, match=r"WorkerUnavailable: The highest value of app.Order.id"):
        site.process()(lambda: app.Order().id)


def first_ticket_once_it_answers():
    """A try that began while the server was down has to time out first."""
    for _ in range(100):
        with suppress(WorkerUnavailable):
            return next_ticket("t")
        time.sleep(0.1)
    return None


def test_init(site):
    site.snowflake(TICKET_SERVERS="a")
    assert site.manage("snowflake_ticket", "init", "--sql").count("CREATE TABLE") == 2
    assert not (site.folder / "a-snowflake").exists()
    assert "in a is ready" in site.manage("snowflake_ticket", "init")
    assert draw(site) == [1]


def test_databases_in_memory(site):
    site.use(sqlite(":memory:"))
    assert draw(site, 3) == [1, 2, 3]
    site.settings(DATABASES={"default": sqlite(":memory:"), "a": site.database})
    site.snowflake(LEASE_TIMEOUT=0.2)
    with pytest.raises(RemoteError, match="in memory, and cannot hold leases or tickets"):
        draw(site)


@pytest.mark.parametrize("note", ["another server", "forgotten"])
def test_a_server_skips_that_many_of_its_own_numbers(site, note):
    site.snowflake(TICKET_SERVERS="a,b", TICKET_BLOCK=1, TICKET_SKIP=100)
    assert draw(site, 2) == [1, 2]
    with closing(sqlite3.connect(site.folder / "a-snowflake")) as file, file:
        file.execute("UPDATE django_snowflake_ticket SET note = ? WHERE name = 't'", [note])
    assert sorted(draw(site, 2)) == [4, 203]
