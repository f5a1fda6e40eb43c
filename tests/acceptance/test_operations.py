"""The recipes of docs/how-to/operate.md, run as they are written."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import pytest
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from django_snowflake import decode, next_id
from django_snowflake.tickets import next_ticket
from tests.conftest import on
from tests.support.docs import blocks, save
from tests.support.process import RemoteError, seconds_until_refused
from tests.support.proxy import Proxy
from tests.support.remote import app
from tests.support.servers import free_port, listening, program, wait_for
from tests.support.web import GUNICORN, running

PAGE = blocks("docs/how-to/operate.md")

pytestmark = on("postgresql")


@pytest.fixture
def web(site):
    site.with_admin("operations_urls", "health_check")
    site.settings(ALLOWED_HOSTS=["*"])
    for _, code in PAGE:
        save(code, site.folder)
    (site.folder / "metrics").mkdir()
    site.env["PROMETHEUS_MULTIPROC_DIR"] = str(site.folder / "metrics")
    return site


def test_readiness_follows_the_lease_database(web):
    def ready():
        response = Client().get("/ready/?format=text")
        return response.status_code, response.text

    with Proxy(web.database) as proxy:
        web.use(proxy.settings)
        web.snowflake(LEASE_TIMEOUT=1.5)
        process = web.process()
        assert process(ready)[0] == 200
        assert proxy.connections == 0
        proxy.mode = "refusing"
        process(seconds_until_refused, next_id)
        code, text = process(ready)
        assert (code, "No ID can be issued" in text, "127.0.0.1" in text) == (500, True, False)
        proxy.mode = "open"
        wait_for(lambda: process(ready)[0] == 200)


def test_prometheus_sees_every_process_of_a_server(web):
    web.install("entry.py", "web_entry")
    web.snowflake(LEASE_TTL=3)
    port, workers = free_port(), {}

    def get(path):
        with urlopen(f"http://127.0.0.1:{port}/{path}", timeout=30) as response:
            return response.read().decode()

    def all_have_leased():
        for answer in map(json.loads, clients.map(get, [""] * 24)):
            workers[answer["pid"]] = decode(answer["id"]).worker_id
        return len(workers) == 3

    def metrics():
        families = text_string_to_metric_families(get("metrics/"))
        return {s.labels.get("event", s.name): s.value for f in families for s in f.samples}

    def shows(**expected):
        return wait_for(lambda: expected.items() <= metrics().items(), what=str(expected))

    with (
        running(web, GUNICORN.format(port=port), ISSUE_AT_IMPORT=""),
        ThreadPoolExecutor(12) as clients,
    ):
        wait_for(lambda: listening(port))
        wait_for(all_have_leased, 60)
        assert shows(acquired=3, snowflake_leases=3)
        wait_for(lambda: metrics().get("renewed", 0) >= 3)
        first, second, third = workers
        web.manage("snowflake_lease", "release", workers[first])
        assert shows(lost=1, acquired=4, snowflake_leases=3)
        for pid, number in ((second, signal.SIGTERM), (third, signal.SIGKILL)):
            os.kill(pid, number)
            wait_for(lambda pid=pid: not os.path.exists(f"/proc/{pid}"))  # noqa: PTH110
        assert shows(released=1, acquired=4, snowflake_leases=1)


def test_prometheus_sees_that_the_pool_is_crowded(web):
    web.snowflake(LEASE_POOL="0-7")
    web.manage("snowflake_lease", "reserve", *range(7))
    process = web.process()
    assert "borrowed" not in process(lambda: Client().get("/metrics/").text)
    process(next_id)
    counter = 'snowflake_events_total{event="borrowed"} 1.0'
    assert wait_for(lambda: counter in process(lambda: Client().get("/metrics/").text))


def copy_of(database, new_database):
    def url(entry):
        return "postgres://{USER}:{PASSWORD}@{HOST}:{PORT}/{NAME}".format(**entry)

    copy = new_database("postgresql")
    dump = subprocess.check_output([program("pg_dump"), "-Fc", url(database)])
    subprocess.run([program("pg_restore"), "-d", url(copy)], input=dump, check=True)
    return copy


@pytest.mark.parametrize("servers", ["default", "copied", "empty"])
def test_copying_production_to_staging(site, new_database, servers):
    aliases = [] if servers == "default" else ["odd", "even"]
    production = {"default": site.database} | {
        alias: new_database("postgresql") for alias in aliases
    }
    site.models("order")
    site.settings(DATABASES=production)
    site.snowflake(TICKET_SERVERS=aliases or None, LEASE_TIMEOUT=1.5)
    site.migrate()
    live = site.process()
    highest = live(lambda: max(app.Order.objects.create().id for _ in range(40)))
    label, old_id = live(lambda: (next_ticket("labels"), next_id()))

    staging = {
        alias: new_database("postgresql")
        if alias in aliases and servers == "empty"
        else copy_of(entry, new_database)
        for alias, entry in production.items()
    }
    site.settings(DATABASES=staging)
    if servers == "empty":  # A copied server skips ahead by itself.
        with pytest.raises(RemoteError, match="WorkerUnavailable"):
            site.process()(lambda: app.Order.objects.create().id)
        assert "Problem: " in site.refusal("snowflake", "doctor")

    for line in [code for language, code in PAGE if language == "sh"][-1].splitlines():
        output = site.manage(*line.split()[2:])
    assert "No problems found" in output
    copy = site.process()
    assert copy(lambda: min(app.Order.objects.create().id for _ in range(40))) > highest
    assert copy(next_id) > old_id
    first_label = copy(lambda: next_ticket("labels"))
    assert first_label == 1 if servers == "empty" else first_label > label
    assert live(lambda: (app.Order.objects.create().id, app.Order.objects.count()))[1] == 41
