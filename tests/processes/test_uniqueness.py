import os
import re
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from importlib import import_module
from itertools import chain

import pytest
from django.db import connection

from django_snowflake import WorkerUnavailable, decode, next_id, next_ids, status
from tests.conftest import on
from tests.support.process import RemoteError, bare_fork, seconds_until_refused, together
from tests.support.remote import app, kept
from tests.support.writers import assert_unique, fork_and_issue


def insert_on_four_threads():
    def work(_):
        ids = [app.Post.objects.create().id for _ in range(10)]
        # Each ID is read at once, since it is drawn only then if a renewal is overdue.
        posts = {post.id: post for post in (app.Post() for _ in range(200))}
        ids += [post.id for post in app.Post.objects.bulk_create(posts.values())]
        ids += [next_id() for _ in range(3000)] + next_ids(3000)
        connection.close()
        return ids

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, range(4)))


def workers(runs):
    return {decode(run[0]).worker_id for run in runs}


@on()
@pytest.mark.slow
def test_eight_processes_with_leases(site):
    site.migrate()
    processes = site.processes(8)
    results = together(processes, insert_on_four_threads)
    assert_unique(list(chain(*results)))
    assert processes[0](lambda: app.Post.objects.count()) == 8 * 4 * 210
    held = {
        (lease["pid"], worker)
        for worker, lease in site.leases().items()
        if lease["state"] == "active"
    }
    assert held == {(p.pid, *workers(runs)) for p, runs in zip(processes, results, strict=True)}
    assert len({worker for _, worker in held}) == 8


@on("sqlite", "postgresql")
@pytest.mark.slow
def test_eight_processes_with_one_worker_id(site):
    site.snowflake(WORKER_ID="7")
    site.migrate()
    runs = list(chain(*together(site.processes(8), insert_on_four_threads)))
    assert_unique(runs)
    assert workers(runs) == {7}
    assert site.leases() == {}
    assert (site.folder / "state/worker-7.state").exists()


@on("sqlite", "postgresql")
@pytest.mark.parametrize("worker_id", [None, 7])
@pytest.mark.parametrize("fork", [bare_fork, os.fork])
def test_forks(site, worker_id, fork):
    site.snowflake(WORKER_ID=worker_id, LAYOUT="twitter")
    process = site.process()
    runs = process(lambda: fork_and_issue(fork))
    assert_unique(runs)
    assert len(workers(runs)) == (1 if worker_id else 5)


@pytest.mark.slow
def test_forks_where_the_kernel_cannot_tell(site):
    site.import_first("not_linux")
    process = site.process()
    assert (
        process(lambda: type(sys.modules["django_snowflake.runtime"]._process.flag).__name__)
        == "PidFlag"
    )
    assert_unique(process(lambda: fork_and_issue(bare_fork)))


@on()
def test_a_process_stopped_past_its_ttl(site):
    site.snowflake(LEASE_POOL="5", LEASE_TTL=1)
    sleeper, taker = site.processes(2)
    taker.wait_until_started()

    @sleeper
    def _():
        kept.ids, kept.going = [next_id()], True

        def issue():
            while kept.going:
                with suppress(WorkerUnavailable):
                    kept.ids.extend(next_id() for _ in range(20))
                time.sleep(0.0005)

        kept.thread = threading.Thread(target=issue)
        kept.thread.start()

    def stop_between_heartbeats():  # So that it holds no lock on SQLite's file.
        renewed = status().leases_renewed
        while status().leases_renewed == renewed:
            time.sleep(0.001)
        time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGSTOP)

    sleeper.send(stop_between_heartbeats)
    taken = taker(lambda: [next_id()])
    taker.send(lambda: [id_ for _ in range(300) for id_ in (time.sleep(0.001) or next_ids(300))])
    time.sleep(0.1)
    sleeper.signal(signal.SIGCONT)
    sleeper.receive()
    taken += taker.receive()
    taker.finish()

    def stop_issuing():
        kept.going = False
        kept.thread.join()
        return [*kept.ids, next_id()]

    ids = sleeper(stop_issuing)

    assert_unique([ids, taken])
    assert workers([ids, taken]) == {5}
    assert not [id_ for id_ in ids if taken[0] <= id_ <= taken[-1]]
    assert ids[0] < taken[0] < ids[-1]
    assert sleeper(lambda: status().leases_lost) >= 1


@on("sqlite", "postgresql")
def test_a_killed_process_frees_its_worker_id_after_the_ttl(site):
    site.snowflake(LEASE_POOL="5", LEASE_TTL=2)
    victim, heir = site.processes(2)
    heir.wait_until_started()
    first = victim(next_id)
    victim.kill()
    ends = datetime.fromisoformat(site.leases()[5]["expires_at"])
    second = decode(heir(next_id))
    assert second.worker_id == 5
    assert decode(first).created_at < ends <= second.created_at


@on()
def test_a_clean_exit_frees_its_worker_id_at_once(site):
    site.snowflake(LEASE_POOL="5", LEASE_TTL=600, LEASE_TIMEOUT=1)
    holder, heir = site.processes(2)
    first = holder(next_id)
    seconds, message = heir(seconds_until_refused, next_id)
    assert re.search("All 1 worker IDs.*LEASE_POOL", message)
    assert seconds < 2
    holder.finish()
    assert heir(next_id) > first


def test_an_in_memory_database_needs_no_lease(site):
    site.use({"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"})
    site.migrate()
    process = site.process()
    assert_unique([process(lambda: [next_id() for _ in range(20000)] + next_ids(20000))])
    assert process(lambda: (status().mode, threading.active_count())) == ["memory", 1]
    assert not list(site.folder.glob("*snowflake*"))


def test_an_in_memory_database_cannot_vouch_for_a_real_one(site):
    memory = {"ENGINE": "django.db.backends.sqlite3", "NAME": "file:x?mode=memory&cache=shared"}
    site.settings(DATABASES={"default": memory, "real": site.database})
    with pytest.raises(RemoteError, match=r"in memory.*LEASE_DATABASE"):
        site.process()(next_id)


def test_the_locmem_email_backend_is_not_a_test_environment(site):
    process = site.process()

    @process
    def _():
        from django.core import mail

        import_module("django.test")
        mail.outbox = []

    assert process(lambda: next_id() and status().mode) == "leased"
