"""Application servers, each with several workers that issue at once."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import pytest
from django.db import connection, transaction
from redis import Redis as RedisClient
from rq import Queue

from django_snowflake import decode, next_id, release, status
from tests.conftest import on
from tests.support.docs import blocks, save
from tests.support.process import together
from tests.support.remote import app
from tests.support.servers import PgBouncer, Redis, free_port, listening, wait_for
from tests.support.web import GUNICORN, running
from tests.support.writers import assert_unique

UWSGI = "uwsgi --module entry --http-socket 127.0.0.1:{port} --processes 3"
SERVERS = {
    "gunicorn": (GUNICORN, False),
    "gunicorn-preload": (f"{GUNICORN} --preload", True),
    "gunicorn-gthread": (f"{GUNICORN} --threads 4", False),
    "gunicorn-gevent": (f"{GUNICORN} --worker-class gevent", False),
    "gunicorn-gevent-preload": (f"{GUNICORN} --worker-class gevent --preload -c patch.py", True),
    "uwsgi": (UWSGI, False),
    "uwsgi-issued-before-fork": (UWSGI, True),
    "uwsgi-fork-hooks": (f"{UWSGI} --master --py-call-uwsgi-fork-hooks", True),
    "uwsgi-lazy-apps": (f"{UWSGI} --master --lazy-apps", True),
    "uvicorn": ("uvicorn entry:asgi --host 127.0.0.1 --port {port} --workers 3", False),
}


@on("postgresql")
@pytest.mark.parametrize("worker_id", [None, 7])
@pytest.mark.parametrize("name", SERVERS)
def test_web_server(site, name, worker_id):
    command, issue_at_import = SERVERS[name]
    site.with_urls()
    site.settings(DEBUG=True)
    site.snowflake(WORKER_ID=worker_id, LEASE_TTL=1.5)
    site.install("urls.py", "web_urls")
    site.install("entry.py", "web_entry")
    site.install("patch.py", "gevent_config")
    site.migrate()
    port, answers = free_port(), []

    def get(_):
        with urlopen(f"http://127.0.0.1:{port}/", timeout=30) as response:
            return json.load(response)

    def more():
        answers.extend(clients.map(get, range(48)))
        times = sorted(decode(answer["ids"][0]).created_at for answer in answers)
        outlived_a_lease = (times[-1] - times[0]).total_seconds() > 2
        return outlived_a_lease and len({answer["pid"] for answer in answers}) == 3

    with (
        running(site, command.format(port=port), ISSUE_AT_IMPORT="1" * issue_at_import),
        ThreadPoolExecutor(12) as clients,
    ):
        wait_for(lambda: listening(port))
        wait_for(more, 60)
    assert_unique([answer["ids"] for answer in answers])
    workers = {decode(answer["ids"][0]).worker_id for answer in answers}
    assert workers == {7} if worker_id else len(workers) >= 3


@on("postgresql")
def test_celery_with_recycled_children(site):
    # Twelve children get by on three worker IDs only if each gives its lease back.
    site.snowflake(LEASE_POOL="0-2", LEASE_TTL=600)
    with Redis() as redis:
        site.install("tasks.py", "celery_tasks")
        site.env["REDIS_URL"] = f"redis://127.0.0.1:{redis.port}"
        command = "celery -A tasks worker -c 2 --max-tasks-per-child 1 --without-mingle"
        warnings = site.env["PYTHONWARNINGS"] + ",ignore:You're running the worker with superuser"
        with running(site, command, WORKER="1", C_FORCE_ROOT="1", PYTHONWARNINGS=warnings):

            def scenario():
                import tasks

                return [r.get(60) for r in [tasks.issue.delay() for _ in range(12)]]

            results = site.process()(scenario)
    assert len({pid for pid, _ in results}) == 12
    assert_unique([ids for _, ids in results])


@on("postgresql")
def test_through_pgbouncer_in_transaction_mode(site):
    with PgBouncer(site.database) as bouncer:
        site.use(bouncer.settings)
        site.snowflake(LEASE_TTL=1)
        site.migrate()
        processes = site.processes(4)

        def write_slowly():
            return [time.sleep(0.05) or app.Post.objects.create().id for _ in range(40)]

        assert_unique(together(processes, write_slowly))
        assert all(together(processes, lambda: status().leases_renewed))
        assert bouncer.sql("SHOW statement_timeout") == [("0",)]  # Nothing was left behind.


@on("postgresql")
@pytest.mark.parametrize(("worker_class", "pool"), [("rq.Worker", "0-9"), ("app.rq.Worker", "0")])
def test_rq_which_forks_for_each_job(site, worker_class, pool):
    site.snowflake(LEASE_POOL=pool, LEASE_TTL=600)
    site.install("jobs.py", "rq_jobs")
    for _, code in blocks("docs/how-to/deploy.md"):
        save(code, site.folder)
    with Redis() as redis:
        queue = Queue(connection=RedisClient("127.0.0.1", redis.port))
        jobs = [queue.enqueue("jobs.issue") for _ in range(14)]
        command = f"rq worker --burst --url redis://127.0.0.1:{redis.port} -w {worker_class}"
        with running(site, command, PYTHONWARNINGS="") as worker:
            assert worker.wait(240) == 0
        results = [job.return_value() for job in jobs]
        queue.connection.close()
    assert len({pid for pid, _ in results}) == len({id_ for _, id_ in results}) == 14
    assert site.process()(next_id) > 0


@on("postgresql", "mariadb")
def test_django_db_connection_pool_is_bypassed(site):
    engine = site.database["ENGINE"].replace("django.db", "dj_db_conn_pool")
    pool = {"POOL_SIZE": 1, "MAX_OVERFLOW": 0, "TIMEOUT": 30}
    site.use(site.database | {"ENGINE": engine, "POOL_OPTIONS": pool})
    site.migrate()

    @site.process()
    def _():
        next_id()
        release()
        with transaction.atomic():  # It has the pool's only connection.
            app.Post.objects.create()
        if connection.vendor == "mysql":  # It has not inherited a private connection's timeout.
            connection.cursor().execute("SELECT SLEEP(5.5)")
