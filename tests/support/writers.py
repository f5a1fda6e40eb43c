"""Processes that issue IDs without a break, and an audit of what they issued."""

import json
import os
import threading
import time
from collections import Counter
from itertools import chain
from pathlib import Path

from django_snowflake import decode, next_id, next_ids, status
from tests.support.process import together
from tests.support.remote import kept

from .servers import wait_for


def _start():
    def issue():
        while not kept.stop.wait(0.001):
            try:
                ids = [next_id(), *next_ids(20)]
            except Exception as error:
                kept.errors.append(repr(error))
            else:
                kept.ticks.update(id_ >> 12 for id_ in ids)
                kept.ahead = max(kept.ahead, decode(ids[-1]).created_at.timestamp() - time.time())
                kept.rounds += 1

    kept.ticks, kept.errors, kept.ahead, kept.rounds = set(), [], 0, 0
    kept.stop, kept.thread = threading.Event(), threading.Thread(target=issue)
    kept.thread.start()


def _stop():
    kept.stop.set()
    kept.thread.join()
    return list(kept.ticks), kept.errors, kept.ahead


def start(site, count, **env):
    return start_each([site] * count, **env)


def start_each(sites, **env):
    processes = [site.process(**env) for site in sites]
    together(processes, _start)
    await_progress(processes)
    return processes


def await_progress(processes):
    for process in processes:
        enough = process(lambda: kept.rounds) + 20
        wait_for(lambda p=process, n=enough: p(lambda: kept.rounds) > n, what="more IDs")


def await_long_leases(processes, seconds):
    wait_for(lambda: min(together(processes, lambda: status().seconds_left)) > seconds)


def ticks(process):
    return process(_stop)[0]


def finish(processes):
    """Asserts that no call failed and no tick was shared. Returns how far ahead IDs were dated."""
    results = together(processes, _stop)
    errors = {error for _, errors, _ in results for error in errors}
    assert not errors, errors
    owners = Counter(tick for ticks, _, _ in results for tick in ticks)
    shared = sum(count > 1 for count in owners.values())
    assert not shared, f"{shared} ticks were shared"
    return max(ahead for _, _, ahead in results)


def fork_and_issue(fork, children=4, count=5000):
    pids, ids = [], []
    for _ in range(children):
        ids.append(next_id())  # The child inherits a block that is still good.
        if (pid := fork()) == 0:
            try:
                ids = [next_id() for _ in range(count)]
                Path(f"{os.getppid()}-{len(pids)}.json").write_text(json.dumps(ids))
            finally:
                os._exit(0)
        pids.append(pid)
        ids += [next_id() for _ in range(count)]
    for pid in pids:
        os.waitpid(pid, 0)
    files = [Path(f"{os.getpid()}-{n}.json") for n in range(children)]
    return [ids, *(json.loads(file.read_text()) for file in files)]


def assert_unique(runs):
    ids = list(chain(*runs))
    assert ids
    assert len(set(ids)) == len(ids)
    for run in runs:
        assert run == sorted(run)
