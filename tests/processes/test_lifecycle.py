"""A process's lease through forks, signals, exits and dead threads, and what it tells of them."""

import dataclasses
import json
import logging
import os
import signal
import threading
import time
from functools import partial

import pytest
from django.core.management import call_command

from django_snowflake import (
    WorkerUnavailable,
    decode,
    next_id,
    next_ids,
    reset,
    runtime,
    signals,
    status,
)
from tests.conftest import on
from tests.support.process import bare_fork, together
from tests.support.remote import app, kept
from tests.support.writers import assert_unique, fork_and_issue


def test_logs_signals_and_status(site):
    site.snowflake(LEASE_TTL=0.6, LEASE_POOL="3-4")
    process = site.process()

    def note(name, worker_id=None, **details):
        kept.seen.append((name, worker_id))

    def until(name):
        while name not in dict(kept.seen):
            time.sleep(0.01)

    @process
    def _():
        logging.basicConfig(format="%(name)s %(levelname)s %(message)s")
        logging.getLogger("django_snowflake").setLevel("DEBUG")
        kept.seen = []
        for name in signals.__all__:
            getattr(signals, name).connect(partial(note, name), weak=False)

    assert process(lambda: (status().mode, status().worker_id)) == ["idle", None]
    worker_id = decode(process(next_id)).worker_id

    def lose_the_lease():
        until("lease_renewed")
        call_command("snowflake_lease", "release", worker_id)
        until("lease_lost")
        next_id()
        return dataclasses.asdict(status())

    after = process(lose_the_lease)
    process(runtime.release)
    seen = [tuple(event) for event in process(lambda: kept.seen) if event[0] != "clock_corrected"]
    assert list(dict.fromkeys(seen))[:4] == [
        ("lease_acquired", worker_id),
        ("lease_renewed", worker_id),
        ("lease_lost", worker_id),
        ("lease_acquired", 7 - worker_id),
    ]
    assert seen[-1] == ("lease_released", 7 - worker_id)
    assert (after["worker_id"], after["leases_acquired"], after["leases_lost"]) == (
        7 - worker_id,
        2,
        1,
    )
    assert 0 < after["seconds_left"] <= 0.61
    for line in (
        "INFO Lease acquired",
        "DEBUG Lease renewed",
        "WARNING Lease lost",
        "INFO Lease released",
    ):
        assert f"django_snowflake {line}" in process.log


def test_a_receiver_may_save_a_model_or_fail(site):
    site.migrate()

    def scenario():
        from django_snowflake.signals import lease_acquired

        lease_acquired.connect(lambda **kwargs: 1 / 0, weak=False)
        saved = threading.Event()
        lease_acquired.connect(
            lambda **kwargs: app.Post.objects.create() and saved.set(), weak=False
        )
        return next_id(), saved.wait(30), app.Post.objects.count()

    assert site.process()(scenario)[1:] == [True, 1]


def test_reset_drops_the_lease_and_leaves_its_row(site):
    process = site.process()
    first = process(next_id)

    def scenario():
        reset()
        return status().worker_id

    assert process(scenario) is None
    second = process(next_id)
    assert second > first
    process.finish()
    assert {id_: lease["state"] for id_, lease in site.leases().items()} == {
        decode(first).worker_id: "active",
        decode(second).worker_id: "free",
    }


def test_a_dead_heartbeat_is_restarted(site):
    site.snowflake(LEASE_TTL=0.6)

    def scenario():
        from django_snowflake.signals import lease_renewed

        def die(**kwargs):
            lease_renewed.disconnect(die)
            raise SystemExit

        lease_renewed.connect(die)
        while status().leases_renewed < 3:
            next_id()
            time.sleep(0.01)
        return status().leases_acquired

    assert site.process()(scenario) == 1


@pytest.mark.slow
def test_an_id_in_the_last_exit_handler(site):
    site.import_first("last_exit_handler")
    process = site.process()
    first = process(next_id)
    process.finish()
    assert int(process.log.partition("last")[2]) > first


@on("sqlite", "postgresql")
def test_forks_while_renewals_are_in_flight_and_threads_issue(site):
    site.snowflake(LEASE_TTL=0.1, LEASE_TIMEOUT=20)

    def scenario():
        from django_snowflake.workers.table import LeaseTable

        swap, renewing = LeaseTable.swap, threading.Event()

        def slow_swap(table, old, new):
            if table.session.vendor == "sqlite" and old:
                table.session.write("BEGIN IMMEDIATE")
                renewing.set()
                time.sleep(0.02)
                table.session.write("COMMIT")
            elif old:
                renewing.set()
                time.sleep(0.02)
            return swap(table, old, new)

        def fork_in_a_renewal():
            renewing.clear()
            renewing.wait()
            return os.fork()

        def issue():
            while not done.is_set():
                others.extend(next_ids(50))
                time.sleep(0)

        LeaseTable.swap, done, others = slow_swap, threading.Event(), []
        thread = threading.Thread(target=issue)
        thread.start()
        runs = fork_and_issue(fork_in_a_renewal, children=3, count=500)
        done.set()
        thread.join()
        return [*runs, others[::7]]

    assert_unique(site.process()(scenario))


def test_a_fork_while_the_state_file_is_locked(site):
    site.snowflake(WORKER_ID=7)
    process = site.process()

    def scenario():
        from django_snowflake.workers.state_file import StateFile

        write, locked, forked = StateFile.write, threading.Event(), threading.Event()

        def held_write(*args):
            if threading.current_thread().name == "holder":
                locked.set()
                forked.wait()
            write(*args)

        def fork_under_the_lock():
            time.sleep(0.01)
            threading.Thread(target=next_id, name="holder").start()
            locked.wait()
            pid = os.fork()
            forked.set()
            return pid

        StateFile.write = held_write
        return fork_and_issue(fork_under_the_lock, children=1)

    assert_unique(process(scenario))


@pytest.mark.parametrize("fork", [os.fork, bare_fork])
def test_a_childs_exit_leaves_its_parents_lease(site, fork):
    process = site.process()

    def scenario():
        import atexit

        next_id()
        if (pid := fork()) == 0:
            atexit._run_exitfuncs()
            os._exit(0)
        os.waitpid(pid, 0)
        return status().worker_id

    worker_id = process(scenario)
    assert site.leases()[worker_id]["state"] == "active"


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.slow
def test_multiprocessing_children_release_their_leases(site, method):
    site.snowflake(LEASE_POOL="0-2", LEASE_TTL=600, LEASE_TIMEOUT=20)
    site.install("main.py", "process_pool")
    done = site.run("main", method)
    assert done.returncode == 0, done.stderr
    assert_unique(json.loads(done.stdout))


@pytest.mark.slow
def test_processes_that_report_the_same_host_and_pid(site):
    site.install("app/__init__.py", "same_host_and_pid")
    assert_unique(together(site.processes(8), lambda: next_ids(20_000)))
    leases = site.leases().values()
    assert [(row["state"], row["host"], row["pid"]) for row in leases] == [("active", "web", 1)] * 8


@pytest.mark.parametrize("worker_id", [None, 7])
def test_ids_in_a_signal_handler(site, worker_id):
    site.snowflake(WORKER_ID=worker_id)

    def scenario():
        handled, refused, inside = [], [], []

        def handler(*args):
            if not inside:
                inside.append(True)
                try:
                    handled.append(next_id())
                except WorkerUnavailable as error:
                    refused.append(str(error))
                inside.clear()

        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        main = []
        while len(handled) < 2000:
            main.append(next_id())
            time.sleep(0)
        signal.setitimer(signal.ITIMER_REAL, 0)
        return main, handled, list(set(refused))

    main, handled, refused = site.process()(scenario)
    assert_unique([main, handled])
    assert all("signal handler" in error and worker_id for error in refused)


def test_a_signal_handler_that_interrupts_the_start_of_the_heartbeat(site):

    def scenario():
        handled, start = [], threading.Thread.start
        signal.signal(signal.SIGUSR1, lambda *args: handled.append(next_id()))

        def interrupted_start(thread):
            threading.Thread.start = start
            signal.raise_signal(signal.SIGUSR1)
            start(thread)

        threading.Thread.start = interrupted_start
        return [next_id()], handled

    main, handled = site.process()(scenario)
    assert handled[0] < main[0]
    assert len(site.leases()) == 1


def test_a_signal_handler_that_raises_leaves_the_state_file_unlocked(site):
    site.snowflake(WORKER_ID=7, LEASE_TIMEOUT=1)

    def scenario():
        next_id()

        def interrupt(*args):
            raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        count = 0
        for n in range(1500):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0001 + n % 50 * 0.00001)
                while True:
                    next_ids(2)
            except KeyboardInterrupt:
                count += 1
        return count

    interruptions = site.process()(scenario)
    assert interruptions == 1500


def test_an_error_that_is_kept_keeps_no_blocks(site):
    site.snowflake(LEASE_POOL="0", LEASE_TIMEOUT=1.5)
    holder, process = site.processes(2)
    holder(next_id)

    @process
    def _():
        try:
            next_id()
        except WorkerUnavailable as error:
            kept.error = error

    holder.finish()

    def scenario():
        import gc

        [time.sleep(0.001) or next_id() for _ in range(100)]
        return kept.error, sum(type(each).__name__ == "Block" for each in gc.get_objects())

    blocks = process(scenario)[1]
    assert blocks < 5
