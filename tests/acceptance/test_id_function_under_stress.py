from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg

from django_snowflake import decode
from tests.conftest import on
from tests.support.id_function import install
from tests.support.remote import app
from tests.support.servers import FakeClock, Postgres, wait_for
from tests.support.site import Site

INSERT = "INSERT INTO app_post (title) SELECT '' FROM generate_series(1, {})".format


@on("postgresql")
def test_sixteen_connections_beside_application_writers(site, postgresql):
    install(site)
    writers, name = site.processes(2), site.database["NAME"]
    for writer in writers:
        writer.wait_until_started()
    for writer in writers:
        writer.send(
            lambda: len(
                [app.Post.objects.bulk_create(app.Post() for _ in range(100)) for _ in range(100)]
            )
        )
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(lambda _: postgresql.sql(INSERT(10_000), name), range(16)))
    assert [writer.receive() for writer in writers] == [100, 100]
    counts = "SELECT count(*) FROM app_post GROUP BY snowflake_worker_id(id) ORDER BY 1"
    assert postgresql.sql(counts, name) == [(10_000,), (10_000,), (160_000,)]


@on("postgresql")
def test_many_rows_in_one_statement(site, postgresql):
    install(site)
    postgresql.sql(INSERT(250_000), site.database["NAME"])  # The primary key refuses a repeat.
    counts = "SELECT count(*), bool_and(snowflake_created_at(id) <= now()) FROM app_post"
    assert postgresql.sql(counts, site.database["NAME"]) == [(250_000, True)]


def test_a_clock_that_goes_back_and_crashes_repeat_no_committed_id(tmp_path):
    server = Postgres()
    clock = FakeClock(server.folder)
    server.env, committed = clock.env, []

    def insert(_):
        with suppress(psycopg.OperationalError), closing(server.connect()) as connection:
            while True:
                committed.extend(connection.execute(f"{INSERT(7)} RETURNING id").fetchall())

    with server, Site(tmp_path, server.settings) as site:
        install(site)
        for hours in range(1, 4):
            with ThreadPoolExecutor(4) as threads:
                writers = threads.map(insert, range(4))
                for seconds in (0.5 - hours * 3600, -hours * 3600):
                    enough = len(committed) + 2000
                    wait_for(lambda: len(committed) > enough)  # noqa: B023
                    clock.set(seconds)
                server.crash()
                list(writers)  # A repeat would have raised.
            server.start()
            ((after_crash,),) = server.sql("SELECT snowflake_next_id()")
            assert after_crash > max(committed)[0]
        ((now,),) = server.sql("SELECT now()")
        assert (decode(after_crash).created_at - now).total_seconds() > 10_000
