"""More processes than worker IDs, under random faults. `make chaos` runs the long version."""

import random
import signal
import sys
import tempfile
import threading
import time
from array import array
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from pathlib import Path

import numpy as np
from django import db
from django.db import transaction

from django_snowflake import WorkerUnavailable, next_id, next_ids
from django_snowflake.db.connections import Database
from django_snowflake.runtime import prepare
from tests.support.hosted import WAL_FUNCTIONS, limited_role
from tests.support.proxy import Proxy
from tests.support.servers import Postgres
from tests.support.site import Site

PROCESSES, WORKER_IDS, TTL = 8, 4, 1.0  # Two of these are leased, and two are shared.
FAULTS = {"kill": 3, "stop": 4, "clean exit": 2, "database crash": 1, "silence": 1, "failover": 0.8}


def refuse(database):
    raise db.OperationalError("sorry, too many clients already")


@contextmanager
def rolled_back():
    """A transaction that has made no query yet, so that its connection can still be lent."""
    prepare()
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def issue_to_a_file(name, pause, lends):
    """What each process does until it is killed, or told to end.

    One that `lends` is refused every private connection, and rolls back around half of its IDs.
    """
    if lends:
        Database._private_cursor = refuse
    ending = threading.Event()
    signal.signal(signal.SIGTERM, lambda *args: ending.set())
    with Path(f"{name}.ids").open("wb", buffering=0) as file:
        while not ending.is_set():
            with suppress(WorkerUnavailable, db.Error), ExitStack() as stack:
                if lends and random.random() < 0.5:
                    stack.enter_context(rolled_back())
                file.write(array("q", [next_id() for _ in range(50)] + next_ids(450)))
            time.sleep(pause)
    sys.exit()


def run(folder, *, faults, ids, seconds, failovers, blind=False, pause=0.0005, seed=1):
    """Go on until there have been enough of both faults and IDs, for `seconds` at the most.

    With `blind`, the processes may not call the functions that show the timeline.
    """
    chance, done, started = random.Random(seed), Counter(), time.monotonic()
    with ExitStack() as stack:
        server = stack.enter_context(Postgres("synchronous_commit=off"))
        database = server.new_database()
        if blind:
            database = limited_role(server, database, f"FUNCTION {WAL_FUNCTIONS}")
        proxy = stack.enter_context(Proxy(database))
        site = stack.enter_context(
            Site(folder, proxy.settings | {"OPTIONS": {"connect_timeout": 2}})
        )
        site.snowflake(LEASE_POOL="0-15", LEASE_TTL=TTL, LEASE_TIMEOUT=1)

        turns = cycle([False, True])

        def start():
            process = site.process()
            lends = next(turns)
            name = f"{time.monotonic_ns()}-{process.pid}{'-lent' if lends else ''}"
            process.send(issue_to_a_file, name, pause, lends)
            return process

        def candidates():
            """The holders of leases are few, so they are picked more often than the borrowers."""
            query = "SELECT pid FROM django_snowflake_lease WHERE token <> ''"
            rows = server.sql(query, database["NAME"])
            return [
                process for process in running if (process.pid,) in rows or chance.random() < 0.3
            ]

        site.manage("snowflake_lease", "reserve", *range(2, 14))
        standby = stack.enter_context(server.standby())
        running, stopped, silent_until = [start() for _ in range(PROCESSES)], {}, 0
        while (
            done.total() < faults
            or done["failover"] < failovers
            or sum(f.stat().st_size for f in folder.glob("*.ids")) < 8 * ids
        ):
            time.sleep(chance.uniform(0.2, 0.7))
            now = time.monotonic()
            assert now < started + seconds, f"out of time after {done}"
            if now > silent_until:
                proxy.mode = "open"
            for process in [process for process, until in stopped.items() if now > until]:
                del stopped[process]
                process.signal(signal.SIGCONT)

            (fault,) = chance.choices(list(FAULTS), list(FAULTS.values()))
            if fault == "database crash":
                server.crash()
                server.start()
            elif fault == "failover":
                standby.fall_behind()
                time.sleep(chance.uniform(0, 2) * TTL)
                server.__exit__()
                standby.promote()
                proxy.point_at(standby.settings)
                server, standby = standby, stack.enter_context(standby.standby())
            elif fault == "silence":
                proxy.mode, silent_until = "silent", now + chance.uniform(0.3, 1.5) * TTL
            elif not (victims := [each for each in candidates() if each not in stopped]):
                continue
            elif fault == "stop":
                victim = chance.choice(victims)
                victim.signal(signal.SIGSTOP)
                stopped[victim] = now + chance.uniform(1.1, 3) * TTL
            else:
                victim = chance.choice(victims)
                victim.signal(signal.SIGKILL if fault == "kill" else signal.SIGTERM)
                running[running.index(victim)] = start()
                victim.popen.wait(30)
                victim.close()
            done[fault] += 1
    return {"seconds": round(time.monotonic() - started), "faults": dict(done), **audit(folder)}


def audit(folder):
    runs = [np.fromfile(file, np.int64, file.stat().st_size // 8) for file in folder.glob("*.ids")]
    # Stricter than looking for equal IDs: no two processes may even share a worker's tick.
    ticks = np.concatenate([np.unique(run >> 12) for run in runs])
    ids = np.concatenate(runs)
    ids.sort()
    return {
        "processes": sum(len(run) > 0 for run in runs),
        "ids": len(ids),
        "borrowed": sum(int((run >> 12 & 1023 >= 14).sum()) for run in runs),
        "lent": sum(file.stat().st_size // 8 for file in folder.glob("*-lent.ids")),
        "duplicates": int((ids[1:] == ids[:-1]).sum()),
        "shared ticks": len(ticks) - len(np.unique(ticks)),
        "out of order": sum(int((run[1:] <= run[:-1]).sum()) for run in runs),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        figures = run(
            Path(scratch),
            faults=1000,
            ids=100_000_000,
            seconds=3600,
            failovers=50,
            blind="--blind" in sys.argv,
        )
    print(figures)
    raise SystemExit(any(figures[key] for key in ("duplicates", "shared ticks", "out of order")))
