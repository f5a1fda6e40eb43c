"""Web servers that have just enough connections for Django's own keys."""

import json
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.conftest import on
from tests.support.hosted import role_with_connections
from tests.support.proxy import Proxy
from tests.support.servers import PgBouncer, free_port, listening, wait_for
from tests.support.web import running

GUNICORN = "gunicorn entry:application --bind 127.0.0.1:{port} "
UVICORN = "uvicorn entry:asgi --port {port} --lifespan off --no-access-log"


@pytest.fixture
def web(site):
    site.models("counted_three_ways")
    site.install("urls.py", "writing_urls")
    site.install("entry.py", "web_entry")
    site.with_urls()
    # Without DEBUG, Django prints nothing about a request that fails.
    handlers = {"stderr": {"class": "logging.StreamHandler"}}
    site.settings(
        LOGGING={
            "version": 1,
            "disable_existing_loggers": False,
            "handlers": handlers,
            "root": {"handlers": ["stderr"]},
        }
    )
    site.migrate()
    site.manage("snowflake_ticket", "init")
    return site


def crowd(site):
    """Leave no worker ID for a lease, and 16 to share."""
    site.snowflake(LEASE_POOL="0-127")
    site.manage("snowflake_lease", "reserve", *range(112))


@contextmanager
def serving(site, command):
    """Give a function that makes a request, and raises unless it succeeds."""

    def request(path, method="POST"):
        asked = urllib.request.Request(f"http://127.0.0.1:{port}/{path}", method=method)
        with urllib.request.urlopen(asked, timeout=60) as response:
            return json.load(response)

    port = free_port()
    with running(site, command.format(port=port), ISSUE_AT_IMPORT="", PYTHONWARNINGS=""):
        wait_for(lambda: listening(port), 120)
        yield request


def load(request, clients, seconds):
    def client(_):
        answers, end = [request("write")], time.monotonic() + seconds
        while time.monotonic() < end:
            answers.append(request("write"))
        return answers

    with ThreadPoolExecutor(clients) as threads:
        return [answer for answers in threads.map(client, range(clients)) for answer in answers]


@on("postgresql", "mariadb")
@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize("is_crowded", [False, True])
def test_persistent_connections_fill_the_limit(web, request, vendor, atomic, is_crowded):
    web.snowflake(LEASE_TTL=3)
    if is_crowded:
        crowd(web)
    entry = role_with_connections(request.getfixturevalue(vendor), web.database, 3)
    web.use(entry | {"CONN_MAX_AGE": None, "ATOMIC_REQUESTS": atomic})
    with serving(web, GUNICORN + "--workers 3 --preload") as call:
        answers = load(call, 6, 3)
        time.sleep(3.5)  # Every lease ends.
        assert call("nothing", "GET")["ready"]
        answers += load(call, 6, 1)
    assert {answer["mode"] for answer in answers} == {"borrowing" if is_crowded else "leased"}
    assert len({answer["pid"] for answer in answers}) == 3


@on("postgresql")
@pytest.mark.parametrize("command", [GUNICORN + "--threads 8", UVICORN], ids=["WSGI", "ASGI"])
@pytest.mark.parametrize("atomic", [True, False])
def test_djangos_pool_fills_the_limit(web, postgresql, command, atomic):
    web.snowflake(LEASE_TTL=3)
    entry = role_with_connections(postgresql, web.database, 4)
    web.use(entry | {"OPTIONS": {"pool": True}, "ATOMIC_REQUESTS": atomic})
    with serving(web, command) as call:
        answers = load(call, 8, 3)
        time.sleep(3.5)
        answers += load(call, 8, 1)
    assert {answer["mode"] for answer in answers} == {"leased"}


@on("postgresql")
@pytest.mark.parametrize("is_crowded", [False, True])
def test_twelve_processes_share_four_connections_of_pgbouncer(web, is_crowded):
    if is_crowded:
        crowd(web)
    with PgBouncer(web.database, size=4) as pooler:
        web.use(pooler.settings | {"ATOMIC_REQUESTS": True})
        with serving(web, GUNICORN + "--workers 12 --preload") as call:
            answers = load(call, 24, 6)
    assert {answer["mode"] for answer in answers} == {"borrowing" if is_crowded else "leased"}
    assert len({answer["pid"] for answer in answers}) == 12


@on("postgresql")
def test_a_borrowers_tick_outlasts_a_slow_request(web):
    crowd(web)
    with PgBouncer(web.database, size=1) as pooler:
        web.use(pooler.settings | {"ATOMIC_REQUESTS": True})
        with serving(web, GUNICORN) as call:
            assert call("write?pause=2.5")["mode"] == "borrowing"


@on("postgresql")
@pytest.mark.parametrize("mode", ["leased", "borrowing"])
def test_an_async_view_does_not_stop_the_event_loop(web, mode):
    if mode == "borrowing":
        crowd(web)
    with serving(web, UVICORN) as call:
        answers = [time.sleep(pause) or call("loop") for pause in (0, 2, 2)]
    assert {(answer["waits"], answer["mode"]) for answer in answers} == {(0, mode)}


@on("postgresql")
def test_reading_takes_no_lease(web):
    with serving(web, GUNICORN) as call:
        assert [call("nothing", method)["mode"] for method in ("GET", "OPTIONS")] == ["idle"] * 2
        assert web.leases() == {}
        assert call("nothing")["mode"] == "leased"


@on("postgresql")
@pytest.mark.parametrize("fault", ["refusing", "silent"])
def test_a_request_that_needs_no_id_is_held_up_once_at_most(web, fault):
    def timed():
        began = time.monotonic()
        assert call("nothing")["ready"]
        return time.monotonic() - began

    with Proxy(web.database) as proxy:
        web.settings(DATABASES={"default": web.database, "leases": proxy.settings})
        web.snowflake(LEASE_DATABASE="leases", LEASE_TIMEOUT=2)
        proxy.mode = fault
        with serving(web, GUNICORN) as call:
            timed()
            assert max(time.sleep(0.3) or timed() for _ in range(10)) < 1.5
            proxy.mode = "open"
            wait_for(lambda: call("nothing")["mode"] == "leased")
