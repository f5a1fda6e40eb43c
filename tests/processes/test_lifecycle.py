"""A process's lease through forks, signals, exits and dead threads, and what it tells of them."""

import pytest

from django_snowflake import decode
from tests.conftest import on
from tests.support.site import together

from .test_uniqueness import FORK, assert_unique


def test_logs_signals_and_status(site):
    site.snowflake(LEASE_TTL=0.6, LEASE_POOL="3-4")
    process = site.process()
    process("""
        import dataclasses, logging
        from django.core.management import call_command
        from django_snowflake import runtime, signals

        logging.basicConfig(format="%(name)s %(levelname)s %(message)s")
        logging.getLogger("django_snowflake").setLevel("DEBUG")
        seen = []
        for name in signals.__all__:
            note = lambda name=name, **details: seen.append((name, details.get("worker_id")))
            getattr(signals, name).connect(note, weak=False)

        def until(name):
            while name not in dict(seen):
                time.sleep(0.01)
    """)
    assert process("status().mode, status().worker_id") == ["idle", None]
    worker_id = decode(process("next_id()")).worker_id
    process(f"until('lease_renewed'); call_command('snowflake_lease', 'release', {worker_id})")
    status = process("until('lease_lost'); next_id(); dataclasses.asdict(status())")
    process("runtime.release()")
    seen = [tuple(event) for event in process("seen") if event[0] != "clock_corrected"]
    assert list(dict.fromkeys(seen))[:4] == [
        ("lease_acquired", worker_id),
        ("lease_renewed", worker_id),
        ("lease_lost", worker_id),
        ("lease_acquired", 7 - worker_id),
    ]
    assert seen[-1] == ("lease_released", 7 - worker_id)
    assert (status["worker_id"], status["leases_acquired"], status["leases_lost"]) == (
        7 - worker_id,
        2,
        1,
    )
    assert 0 < status["seconds_left"] <= 0.61
    for line in (
        "INFO Lease acquired",
        "DEBUG Lease renewed",
        "WARNING Lease lost",
        "INFO Lease released",
    ):
        assert f"django_snowflake {line}" in process.log


def test_a_receiver_may_save_a_model_or_fail(site):
    site.migrate()
    assert site.process()("""
        from django_snowflake.signals import lease_acquired
        lease_acquired.connect(lambda **kwargs: 1 / 0, weak=False)
        saved = threading.Event()
        lease_acquired.connect(lambda **kwargs: Post.objects.create() and saved.set(), weak=False)
        next_id(), saved.wait(30), Post.objects.count()
    """)[1:] == [True, 1]


def test_reset_drops_the_lease_and_leaves_its_row(site):
    process = site.process()
    first = process("next_id()")
    assert process("reset(); status().worker_id") is None
    second = process("next_id()")
    assert second > first
    process.finish()
    assert {id_: lease["state"] for id_, lease in site.leases().items()} == {
        decode(first).worker_id: "active",
        decode(second).worker_id: "free",
    }


def test_a_dead_heartbeat_is_restarted(site):
    site.snowflake(LEASE_TTL=0.6)
    assert (
        site.process()("""
        from django_snowflake.signals import lease_renewed

        def die(**kwargs):
            lease_renewed.disconnect(die)
            raise SystemExit

        lease_renewed.connect(die)
        while status().leases_renewed < 3:
            next_id()
            time.sleep(0.01)
        status().leases_acquired
    """)
        == 1
    )


def test_an_id_in_the_last_exit_handler(site):
    settings = site.folder / "settings.py"
    settings.write_text(
        "import atexit, sys\n"
        "atexit.register(lambda: print('last', sys.modules['django_snowflake'].next_id()))\n"
        + settings.read_text()
    )
    process = site.process()
    first = process("next_id()")
    process.finish()
    assert int(process.log.partition("last")[2]) > first


@on("sqlite", "postgresql")
def test_forks_while_renewals_are_in_flight_and_threads_issue(site):
    site.snowflake(LEASE_TTL=0.1, LEASE_TIMEOUT=20)
    process = site.process()
    process(FORK)
    process("""
        from django_snowflake.workers.table import LeaseTable
        swap, renewing = LeaseTable.swap, threading.Event()

        def slow_swap(table, old, new):
            if table.session.dialect.now.count("julianday") and old:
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
            while going:
                others.extend(next_ids(50))
                time.sleep(0)

        LeaseTable.swap, going, others = slow_swap, True, []
        thread = threading.Thread(target=issue)
        thread.start()
    """)
    runs = process("fork_and_issue(fork_in_a_renewal, children=3, count=500)")
    assert_unique([*runs, process("going = False; thread.join(); others[::7]")])


def test_a_fork_while_the_state_file_is_locked(site):
    site.snowflake(WORKER_ID=7)
    process = site.process()
    process(FORK)
    assert_unique(
        process("""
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
        fork_and_issue(fork_under_the_lock, children=1)
    """)
    )


@pytest.mark.parametrize("fork", ["os.fork", "bare_fork"])
def test_a_childs_exit_leaves_its_parents_lease(site, fork):
    process = site.process()
    process(FORK)
    worker_id = process(f"""
        import atexit
        next_id()
        if (pid := {fork}()) == 0:
            atexit._run_exitfuncs()
            os._exit(0)
        os.waitpid(pid, 0)
        status().worker_id
    """)
    assert site.leases()[worker_id]["state"] == "active"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_children_release_their_leases(site, method):
    site.snowflake(LEASE_POOL="0-2", LEASE_TTL=600, LEASE_TIMEOUT=20)
    site.write(
        "main.py",
        f"""
        import django, json, multiprocessing
        from django_snowflake import next_id, next_ids

        django.setup()
        if __name__ == "__main__":
            runs = [[next_id()]]
            with multiprocessing.get_context({method!r}).Pool(2, maxtasksperchild=1) as pool:
                runs += pool.map(next_ids, [5000] * 5, chunksize=1)
            print(json.dumps(runs))
        """,
    )
    run = (
        "import json, subprocess; json.loads(subprocess.check_output([sys.executable, 'main.py']))"
    )
    assert_unique(site.process()(run))


def test_processes_that_report_the_same_host_and_pid(site):
    site.write(
        "app/__init__.py",
        "import os, socket; os.getpid = lambda: 1; socket.gethostname = lambda: 'web'",
    )
    assert_unique(together(site.processes(8), "next_ids(20_000)"))
    leases = site.leases().values()
    assert [(row["state"], row["host"], row["pid"]) for row in leases] == [("active", "web", 1)] * 8


@pytest.mark.parametrize("worker_id", [None, 7])
def test_ids_in_a_signal_handler(site, worker_id):
    site.snowflake(WORKER_ID=worker_id)
    main, handled, refused = site.process()("""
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
        main, handled, list(set(refused))
    """)
    assert_unique([main, handled])
    assert all("signal handler" in error and worker_id for error in refused)


def test_a_signal_handler_that_interrupts_the_start_of_the_heartbeat(site):
    main, handled = site.process()("""
        main, handled, start = [], [], threading.Thread.start
        signal.signal(signal.SIGUSR1, lambda *args: handled.append(next_id()))

        def interrupted_start(thread):
            threading.Thread.start = start
            signal.raise_signal(signal.SIGUSR1)
            start(thread)

        threading.Thread.start = interrupted_start
        [next_id()], handled
    """)
    assert handled[0] < main[0]
    assert len(site.leases()) == 1


def test_a_signal_handler_that_raises_leaves_the_state_file_unlocked(site):
    site.snowflake(WORKER_ID=7, LEASE_TIMEOUT=1)
    interruptions = site.process()("""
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
        count
    """)
    assert interruptions == 1500


def test_an_error_that_is_kept_keeps_no_blocks(site):
    site.snowflake(LEASE_POOL="0", LEASE_TIMEOUT=0.2)
    holder, process = site.processes(2)
    holder("next_id()")
    process("try: next_id()\nexcept WorkerUnavailable as error: kept = error")
    holder.finish()
    blocks = process("""
        import gc
        [time.sleep(0.001) or next_id() for _ in range(100)]
        kept, sum(type(each).__name__ == "Block" for each in gc.get_objects())
    """)[1]
    assert blocks < 5
