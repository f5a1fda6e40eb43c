"""A process's first ID takes a lease, wherever it happens to be wanted."""

import re
import threading
import time

import pytest
from django.db import connections, transaction
from django.dispatch import receiver

from django_snowflake import next_id, status
from tests.conftest import on
from tests.support.process import seconds_until_refused
from tests.support.proxy import Proxy
from tests.support.remote import app
from tests.support.servers import free_port, wait_for


@on()
def test_inside_a_transaction_that_holds_the_write_lock_and_rolls_back(site):
    site.migrate()
    process = site.process()

    def scenario():
        with transaction.atomic():
            app.Post.objects.create(id=1)
            post = app.Post.objects.create()
            transaction.set_rollback(True)
        return post.decoded_id.worker_id

    worker_id = process(scenario)
    assert process(lambda: app.Post.objects.count()) == 0
    assert site.leases()[worker_id]["state"] == "active"


@on()
def test_where_no_thread_can_start_the_callers_transaction_still_commits(site):
    site.migrate()

    def scenario():
        def refuse(thread):
            raise RuntimeError("can't start new thread")

        threading.Thread.start = refuse
        with transaction.atomic():
            app.Post.objects.create(id=1)
            drawn = next_id()
        return drawn, list(app.Post.objects.values_list("id", flat=True))

    drawn, stored = site.process()(scenario)
    assert drawn > 10**18
    assert stored == [1]


def test_a_connection_that_a_receiver_opens_on_the_heartbeats_thread_is_closed(site):
    def scenario():
        from django_snowflake.signals import lease_acquired

        opened = []

        @receiver(lease_acquired)
        def connect(**details):
            connections["default"].ensure_connection()
            opened.append(connections["default"])

        next_id()
        return wait_for(lambda: opened and opened[0].connection is None)

    assert site.process()(scenario) is True


@on("sqlite", "postgresql")
def test_in_an_async_view(site):
    site.with_urls()
    site.install("urls.py", "async_urls")
    site.migrate()
    process = site.process()

    def scenario():
        import asyncio

        from django.test import AsyncClient

        return int(asyncio.run(AsyncClient().get("/")).content)

    id_ = process(scenario)
    assert process(lambda: (app.Post.objects.get().id, status().mode)) == [id_, "leased"]


@on()
def test_in_a_data_migration_of_an_empty_database(site):
    site.manage("makemigrations", "app")
    site.install("app/migrations/0002_data.py", "data_migration")
    site.manage("migrate")
    assert site.process()(lambda: app.Post.objects.filter(id__gt=10**18).count()) == 3
    assert [lease["state"] for lease in site.leases().values()] == ["free"]


@pytest.mark.parametrize("worker_id", [None, 7])
def test_commands_that_need_no_database(site, worker_id):
    nowhere = {"ENGINE": "django.db.backends.postgresql", "NAME": "x", "HOST": "127.0.0.1"}
    site.use(nowhere | {"PORT": free_port()})
    site.snowflake(WORKER_ID=worker_id)
    site.models("user")
    contrib = [f"django.contrib.{name}" for name in ("auth", "contenttypes", "staticfiles")]
    site.settings(
        INSTALLED_APPS=[*contrib, "django_snowflake", "app"],
        AUTH_USER_MODEL="app.User",
        STATIC_URL="/static/",
        STATIC_ROOT=str(site.folder / "static"),
    )
    assert "no issues" in site.manage("check")
    assert "Create model User" in site.manage("makemigrations", "app")
    assert "No changes detected" in site.manage("makemigrations")
    assert "static file" in site.manage("collectstatic", "--noinput")

    def scenario():
        app.User()
        return status().mode, threading.active_count()

    assert site.process()(scenario) == ["idle", 1]
    assert not (site.folder / "state").exists()


def test_the_app_must_be_installed(site):
    site.settings(INSTALLED_APPS=["app"])
    assert "django_snowflake.E003" in site.refusal("check")


@on("postgresql", "mariadb", "mysql")
@pytest.mark.parametrize("fault", ["refusing", "silent", "deaf"])
def test_with_the_database_down_and_back(site, fault):
    with Proxy(site.database) as proxy:
        site.use(proxy.settings)
        site.snowflake(LEASE_TIMEOUT=1)
        process = site.process()
        proxy.mode = fault
        seconds, message = process(seconds_until_refused, next_id)
        assert re.search("'default'.* Check that it is running", message)
        assert seconds < 1.5
        proxy.mode = "open"
        wait_for(lambda: process(lambda: status().ready), 5)  # A hanging attempt has to end first.
        assert process(next_id) > 0


@on("postgresql")
@pytest.mark.parametrize("fault", ["down", "refused"])
def test_an_earlier_failure_refuses_nobody_once_the_lease_is_granted(site, postgresql, fault):
    site.snowflake(LEASE_TIMEOUT=1)
    site.manage("snowflake", "new")
    name, header = site.database["NAME"], "UPDATE django_snowflake_lease SET token ="
    process = site.process()

    @process
    def hold_the_heartbeat_just_after_the_grant():
        from django_snowflake.workers.events import Events

        Events.acquired = lambda *args: threading.Event().wait()

    if fault == "down":
        postgresql.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    else:
        postgresql.sql(f"{header} 'unknown'", name)
    process(seconds_until_refused, next_id)
    postgresql.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    postgresql.sql(f"{header} '1'", name)
    wait_for(lambda: process(lambda: status().seconds_left))
    assert process(next_id) > 0


def test_it_waits_until_the_heartbeat_has_finished_its_step(site):
    def scenario():
        from django_snowflake.signals import lease_acquired
        from django_snowflake.workers import leased_source as from_lease

        from_lease.SETTLE_SECONDS = 60
        finished = []

        @receiver(lease_acquired)
        def take_a_while(**details):
            time.sleep(0.2)
            finished.append(True)

        return next_id() and finished

    assert site.process()(scenario) == [True]


@on("postgresql")
def test_it_costs_nine_statements(site):
    site.migrate()
    site.manage("snowflake", "new")

    def count_statements():
        from unittest.mock import patch

        from django.db.backends.utils import CursorWrapper

        with patch.object(
            CursorWrapper, "execute", autospec=True, side_effect=CursorWrapper.execute
        ) as execute:
            next_id()
        return execute.call_count

    assert site.process()(count_statements) == 9
