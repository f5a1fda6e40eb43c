"""A job whose role has no connection to spare takes its lease on the one that it has."""

import os
import signal
import threading
import time
from contextlib import suppress

import pytest
from django.db import (
    OperationalError,
    ProgrammingError,
    close_old_connections,
    connection,
    transaction,
)
from django.test.utils import CaptureQueriesContext

from django_snowflake import WorkerUnavailable, decode, next_id, next_ids, reset, signals, status
from django_snowflake.db.lending import REST_FACTOR, RETRY_TIMEOUT
from django_snowflake.tickets import next_ticket
from tests.conftest import on
from tests.support.hosted import role_with_connections
from tests.support.process import seconds_until_refused
from tests.support.remote import app, kept
from tests.support.servers import wait_for

servers = on("postgresql", "mariadb", "mysql")


@pytest.fixture
def server(request, vendor):
    return request.getfixturevalue(vendor)


@pytest.fixture
def full(site, server):
    """A site whose role may have one connection."""
    site.models("counted_three_ways")
    site.migrate()
    site.manage("snowflake_ticket", "init")
    site.use(role_with_connections(server, site.database, 1))
    site.snowflake(LEASE_TIMEOUT=2)
    return site


def connected(site):
    process = site.process()
    process(lambda: app.Post.objects.exists())
    return process


def sql(*statements):
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        return list(cursor.fetchone()) if cursor.description else None


def held(site, server):
    query = "SELECT worker_id FROM django_snowflake_lease WHERE worker_id >= 0 AND token <> ''"
    return [worker_id for (worker_id,) in server.sql(query, site.database["NAME"])]


@servers
def test_inserts_go_on_past_the_end_of_the_first_lease(full):
    full.snowflake(LEASE_TTL=0.5)
    process = connected(full)

    def job():
        app.Note.objects.bulk_create([app.Note()])
        for pause in (0, 0.3, 0.7, 0):
            time.sleep(pause)
            for model in (app.Post, app.Note, *[app.Order] * 5):
                model.objects.create()
        time.sleep(0.7)
        return app.Post.objects.count(), app.Order.objects.count(), status().ready

    assert process(job) == [4, 20, True]
    assert process.log.count("Lease operation failed") == 1


@servers
def test_migrate_needs_no_second_connection(full, server):
    full.snowflake(LEASE_TABLE="other_leases")
    full.migrate()
    assert server.sql("SELECT 1 FROM other_leases", full.database["NAME"])


@on("postgresql")
def test_djangos_pool_lends_a_connection_and_gets_it_back(full):
    entry = full.setting("DATABASES")["default"]
    full.use(entry | {"OPTIONS": {"pool": {"min_size": 1, "max_size": 1}}})
    process = connected(full)
    process(lambda: connection.close())
    assert process(lambda: [bool(next_id()), next_ticket("t"), connection.connection]) == [
        1,
        1,
        None,
    ]


@on("postgresql")
@pytest.mark.parametrize("options", [{}, {"server_side_binding": True, "isolation_level": 4}])
def test_postgresqls_session_comes_back_as_it_was(full, server, options):
    entry = full.setting("DATABASES")["default"]
    full.use(entry | {"OPTIONS": options})
    tenant = f"{entry['USER']}_tenant"
    server.sql(f"CREATE ROLE {tenant}; GRANT {tenant} TO {entry['USER']}")

    def scenario():
        sql(f"SET ROLE {tenant}", "SET search_path = nowhere", "SET statement_timeout = 12345")
        sql("SET synchronous_commit = off")
        state = "SELECT current_user, pg_backend_pid(), array_agg(setting) FROM pg_settings"
        before, seen = sql(state), []
        with (
            CaptureQueriesContext(connection) as queries,
            connection.execute_wrapper(lambda *args: seen.append(args[1])),
        ):
            next_id()
        return sql(state) == before, len(queries), seen, connection.connection.autocommit

    assert full.process()(scenario) == [True, 0, [], True]


@on("mariadb", "mysql")
@pytest.mark.parametrize("is_crowded", [False, True])
def test_mysqls_session_comes_back_as_it_was(full, is_crowded):
    if is_crowded:
        full.snowflake(LEASE_POOL="0-7")
        full.manage("snowflake_lease", "reserve", *range(7))

    def scenario():
        sql("SET time_zone = '+05:00', lock_wait_timeout = 77", "SELECT LAST_INSERT_ID(41)")
        state = (
            "SELECT @@time_zone, @@lock_wait_timeout, @@innodb_lock_wait_timeout, @@autocommit, "
            "LAST_INSERT_ID(), CONNECTION_ID() /*!80003 , @@information_schema_stats_expiry */"
        )
        before = sql(state)
        with CaptureQueriesContext(connection) as queries:
            next_id()
        return sql(state) == before, len(queries), status().mode

    assert full.process()(scenario) == [True, 0, "borrowing" if is_crowded else "leased"]


@servers
@pytest.mark.parametrize("how", ["atomic", "raw SQL", "no autocommit"])
def test_no_grant_rides_on_a_transaction(full, server, how):
    full.snowflake(LEASE_TIMEOUT=0.5)

    def scenario():
        if how == "atomic":
            kept.block = transaction.atomic()
            kept.block.__enter__()
        elif how == "raw SQL":
            sql("BEGIN")
        else:
            transaction.set_autocommit(False)
        sql("INSERT INTO app_post VALUES (1)")
        refusals = [seconds_until_refused(each)[1] for each in (next_id, lambda: next_ticket("t"))]
        pending = sql("SELECT COUNT(*) FROM app_post")
        sql("ROLLBACK")
        return refusals, pending, sql("SELECT COUNT(*) FROM app_post")

    refusals, *counts = full.process()(scenario)
    assert (counts, held(full, server)) == ([[1], [0]], [])
    for refusal, cure in zip(refusals, ("next_id()", "next_ticket('t')"), strict=True):
        assert "no connection to spare" in refusal
        assert how == "raw SQL" or f"{cure} before the transaction begins" in refusal


@on("postgresql")
def test_a_transaction_that_has_not_begun_keeps_its_rollback_and_we_keep_our_grant(full, server):
    def scenario():
        with suppress(ZeroDivisionError), transaction.atomic():
            kept.id = app.Note.objects.create().id
            _ = 1 / 0
        return decode(kept.id).worker_id, app.Note.objects.count()

    worker_id, rows = connected(full)(scenario)
    assert ([worker_id], rows) == (held(full, server), 0)


@on("mariadb", "mysql")
def test_a_transaction_that_has_only_a_savepoint_is_left_alone(full):
    full.snowflake(LEASE_TIMEOUT=0.5)

    def scenario():
        with transaction.atomic(), transaction.atomic():
            return seconds_until_refused(next_id)[1]

    assert "inside a transaction" in connected(full)(scenario)


@on("postgresql")
def test_a_connection_in_the_middle_of_a_statement_is_left_alone(full):
    full.snowflake(LEASE_TIMEOUT=0.5)

    def scenario():
        with pytest.raises(WorkerUnavailable), connection.cursor() as cursor:
            cursor.executemany("INSERT INTO app_post VALUES (%s)", ([next_id()] for _ in "ab"))
        wait_for(lambda: status().failures)  # Until then, the database only seems to be silent.
        return app.Post.objects.create().id > 0

    assert connected(full)(scenario)


@on("postgresql")
def test_after_a_timeout_a_caller_still_lends_once_the_thread_has_been_refused_again(full):
    full.snowflake(LEASE_TIMEOUT=1)

    def scenario():
        import psycopg

        def connect_slowly(*args, **kwargs):
            psycopg.connect = connect
            is_connecting.set()
            time.sleep(0.2)
            return connect(*args, **kwargs)

        with transaction.atomic():
            sql("SELECT 1")
            seconds_until_refused(next_id)
        wait_for(lambda: status().failures)
        is_connecting, connect = threading.Event(), psycopg.connect
        psycopg.connect = connect_slowly
        return is_connecting.wait(10) and app.Post.objects.create().id > 0

    assert connected(full)(scenario)


@servers
@pytest.mark.parametrize("why", ["forked", "shared", "leads elsewhere"])
def test_a_connection_that_is_not_the_callers_own_is_left_alone(full, server, why):
    full.snowflake(LEASE_TIMEOUT=0.5)

    def scenario():
        if why == "forked":
            if pid := os.fork():
                return os.waitpid(pid, 0)[1]
            with suppress(WorkerUnavailable):
                os._exit(bool(next_id()))
            os._exit(0)
        if why == "shared":
            connection.inc_thread_sharing()
        elif connection.vendor == "mysql":
            sql("USE information_schema")
        else:  # The open connection stays where it was, whatever the settings now say.
            connection.settings_dict["HOST"] = "localhost"
        return "failed too" in seconds_until_refused(next_id)[1]

    assert (connected(full)(scenario), held(full, server)) == (0, [])


@servers
def test_a_locked_lease_table_costs_the_caller_a_timeout_but_not_its_connection(full, server):
    full.snowflake(LEASE_TIMEOUT=1)
    process = connected(full)
    is_mysql = "mysql" in full.database["ENGINE"]
    identity = "SELECT CONNECTION_ID()" if is_mysql else "SELECT pg_backend_pid()"
    before, locker = process(sql, identity), server.connect(full.database["NAME"])
    lock = "LOCK TABLES {} WRITE" if is_mysql else "BEGIN; LOCK TABLE {}"
    locker.cursor().execute(lock.format("django_snowflake_lease"))
    assert "Django connection failed too" in process(seconds_until_refused, next_id)[1]
    locker.close()
    assert process(sql, identity) == before


@servers
def test_a_connection_that_breaks_on_loan_is_opened_again(full, server):
    process = connected(full)
    is_mysql = "mysql" in full.database["ENGINE"]
    full_id = process(sql, "SELECT CONNECTION_ID()" if is_mysql else "SELECT pg_backend_pid()")[0]
    process(lambda: len(next_ids(1)))
    server.sql(f"KILL {full_id}" if is_mysql else f"SELECT pg_terminate_backend({full_id}, 5000)")
    if is_mysql:  # KILL does not wait, and the connection counts against the limit until it ends.
        listed = f"SELECT 1 FROM information_schema.processlist WHERE id = {full_id}"
        wait_for(lambda: not server.sql(listed))

    def scenario():
        from django_snowflake.db.connections import Database

        with suppress(WorkerUnavailable), Database("default").lent(may_connect=False) as lent:
            with lent.session() as session:
                session.now()
            return "It was not broken."
        return app.Post.objects.count()

    assert process(scenario) == 0


@on("postgresql")
def test_receivers_run_on_the_heartbeats_thread(full):
    def scenario():
        threads = []
        signals.lease_acquired.connect(
            lambda **details: threads.append(threading.current_thread().name), weak=False
        )
        return next_id() and wait_for(lambda: threads)

    assert connected(full)(scenario) == ["django_snowflake heartbeat"]


def begin_request(method="POST"):
    from django.core.signals import request_started

    request_started.disconnect(close_old_connections)
    request_started.send(None, environ={"REQUEST_METHOD": method})


@on("postgresql")
def test_no_grant_rides_on_the_transaction_of_a_forked_child(full, server):
    def scenario():
        if not (pid := os.fork()):
            sql("BEGIN")
            os._exit(0)
        os.waitpid(pid, 0)
        return decode(next_id()).worker_id

    assert [connected(full)(scenario)] == held(full, server)


@on("postgresql")
def test_a_request_has_many_tickets_in_hand_also_after_a_reset(full):
    def scenario():
        for _ in range(2):
            begin_request()
            with transaction.atomic():
                for model in (app.Order, app.Post) * 50:
                    model.objects.create()
            reset()
        return app.Order.objects.count()

    assert connected(full)(scenario) == 100


@on("postgresql")
def test_a_request_has_tickets_in_hand_after_one_that_was_refused_a_connection(full, server):
    def scenario():
        wait_for(has_connected)
        time.sleep(REST_FACTOR * RETRY_TIMEOUT)
        begin_request()
        with transaction.atomic():
            return app.Order.objects.count(), app.Order.objects.create().number

    def has_connected():
        with suppress(OperationalError):
            connection.ensure_connection()
        return connection.connection is not None

    other, process = connected(full), full.process()
    process(begin_request)
    other(lambda: connection.close())
    assert process(scenario) == [0, 1]


@on("postgresql")
@pytest.mark.parametrize(("lock_timeout", "pause"), [(50, 0), (200, 5)])
def test_a_locked_table_with_tickets_holds_up_one_request(full, server, lock_timeout, pause):
    def scenario():
        sql(f"SET lock_timeout = {lock_timeout}")
        reads = []
        with connection.execute_wrapper(lambda run, *args: reads.append(args[0]) or run(*args)):
            for seconds in (0, 0, pause):
                time.sleep(seconds)
                begin_request()
        return sum("MAX(" in query for query in reads)

    process = connected(full)
    with server.connect(full.database["NAME"]) as locker:
        locker.execute("BEGIN; LOCK TABLE app_order")
        assert process(scenario) == 1


@on("postgresql")
@pytest.mark.slow
def test_a_borrowers_tick_serves_to_the_end_of_its_request(full):
    full.snowflake(LEASE_POOL="0-7")
    full.manage("snowflake_lease", "reserve", *range(7))

    def scenario():
        begin_request()
        time.sleep(1)
        begin_request()  # Both of the first request's ticks are in hand, and soon grow old.
        with transaction.atomic():
            ids = [time.sleep(0.4) or app.Post.objects.create().id for _ in range(13)]
        time.sleep(0.05)
        return ids, time.time() - decode(next_id()).created_at.timestamp()

    ids, age_afterwards = connected(full)(scenario)
    assert ids == sorted(set(ids))
    assert age_afterwards < 4


@on("postgresql")
def test_a_request_that_uses_up_a_borrowers_ticks_is_told_why_it_gets_no_more(full):
    full.snowflake(LEASE_POOL="0-7", LEASE_TIMEOUT=0.5)
    full.manage("snowflake_lease", "reserve", *range(7))

    def scenario():
        from django_snowflake.workers import leased_source

        # This makes each look for a block take longer than a tick.
        leased_source.in_transaction = lambda: time.sleep(0.002) or True
        begin_request()
        with transaction.atomic():
            app.Post.objects.create()
            time.sleep(2)  # Both ticks are now old.
            return seconds_until_refused(lambda: next_ids(10_000))

    seconds, refusal = connected(full)(scenario)
    assert "inside a transaction" in refusal
    assert seconds < 15  # A request may keep a tick for twice as long.


@on("postgresql")
@pytest.mark.parametrize("handler", ["raises", "writes"])
def test_a_signal_that_comes_during_a_loan(full, server, handler):
    def scenario():
        def handle(*args):
            if handler == "raises":
                raise TimeoutError
            sql("INSERT INTO app_post VALUES (1)")

        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        with suppress(TimeoutError, WorkerUnavailable, ProgrammingError), transaction.atomic():
            began = time.monotonic()
            with suppress(WorkerUnavailable):
                next_id()
            transaction.set_rollback(True)
        return time.monotonic() - began

    process, locker = connected(full), server.connect(full.database["NAME"])
    locker.execute("BEGIN; LOCK TABLE django_snowflake_lease")
    with locker:
        assert process(scenario) < 1.5 or handler == "writes"
    assert server.sql("SELECT * FROM app_post", full.database["NAME"]) == []


@on("postgresql")
@pytest.mark.slow
def test_a_lease_that_is_still_good_waits_for_no_pool(full):
    entry = full.setting("DATABASES")["default"]
    full.use(entry | {"OPTIONS": {"pool": {"min_size": 1, "max_size": 1, "timeout": 60}}})
    full.snowflake(LEASE_TTL=4)

    def scenario():
        next_id()
        time.sleep(2.2)
        other = threading.Thread(target=lambda: (begin_request("GET"), next_id()), daemon=True)
        other.start()
        other.join(20)
        return other.is_alive()

    assert connected(full)(scenario) is False


@on("postgresql")
@pytest.mark.slow
def test_a_locked_lease_table_holds_up_one_request_for_long(full, server):
    def scenario():
        waits, end = [], time.monotonic() + 14
        while time.monotonic() < end:
            began = time.monotonic()
            begin_request()
            waits.append(time.monotonic() - began)
            time.sleep(0.05)
        return sorted(waits)[-2:]

    full.snowflake(LEASE_TIMEOUT=1)
    process = connected(full)
    with server.connect(full.database["NAME"]) as locker:
        locker.execute("BEGIN; LOCK TABLE django_snowflake_lease")
        later, first = process(scenario)
    assert 0.25 <= later < 1 <= first


@on("mariadb", "mysql")
def test_a_result_that_is_being_streamed_is_left_alone(full):
    full.snowflake(LEASE_TIMEOUT=0.5)

    def scenario():
        from MySQLdb.cursors import SSCursor

        cursor = connection.connection.cursor(SSCursor)
        cursor.execute("SELECT 1 UNION SELECT 2")
        first = cursor.fetchone()
        seconds_until_refused(next_id)
        return first + cursor.fetchone()

    assert connected(full)(scenario) == [1, 2]


@servers
def test_requests_with_an_open_connection_open_no_second_one(site):
    def scenario():
        from django_snowflake.db.connections import Database

        opened = []
        Database._private_cursor = lambda database: opened.append(database)
        for _ in range(300):
            begin_request()
            with transaction.atomic():
                for model in (app.Post, app.Order):
                    model.objects.create()
        return len(opened), status().seconds_left > 30

    site.models("counted_three_ways")
    site.migrate()
    assert connected(site)(scenario) == [0, True]
