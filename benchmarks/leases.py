"""What leases cost a process that starts, and the database that holds them."""

import os
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from django.conf import settings

from django_snowflake import conf, next_id
from django_snowflake.db.connections import Database
from django_snowflake.workers.events import Events
from django_snowflake.workers.lease import Lease
from tests.support.site import Site

from .measure import Rounds, duration, report, timed

HOLDERS = 1000


def first_id() -> float:
    began = time.perf_counter()
    next_id()
    return time.perf_counter() - began


def cold_first_id() -> None:
    for name, alias, options in (
        ("PostgreSQL", "default", {}),
        ("MariaDB", "mariadb", {}),
        ("SQLite", None, {}),
        ("fixed WORKER_ID", None, {"WORKER_ID": 7}),
    ):
        with Site(settings.BENCHMARK_FOLDER / name, settings.DATABASES.get(alias)) as site:
            site.snowflake(**options)
            seconds = []
            for _ in range(15):
                process = site.process()
                seconds.append(process(first_id))
                process.finish()
        report(f"First ID of a process, {name}, ms", median(seconds) * 1000)


def new_lease(table: str) -> Lease:
    config = replace(conf.get(), lease_table=table)
    database = Database("default")
    return Lease(config, database, Events(), 0)


def acquire(table: str) -> float:
    lease = new_lease(table)
    seconds = timed(lambda: lease.renew_or_acquire(lease.database))
    lease.release(0)
    return seconds


def server_cpu_seconds() -> float:
    """Of the postmaster and of the connections that have ended, as each heartbeat's does."""
    stat = Path(f"/proc/{settings.BENCHMARK_POSTGRES_PID}/stat").read_text()
    return sum(map(int, stat.rpartition(")")[2].split()[11:15])) / os.sysconf("SC_CLK_TCK")


def crowded_pool() -> None:
    holders = [new_lease("crowded") for _ in range(HOLDERS)]
    for lease in holders:
        lease.renew_or_acquire(lease.database)

    # One round of heartbeats, at the pace that as many processes would keep.
    period = conf.get().lease_ttl / 3
    began, cpu, seconds = time.monotonic(), server_cpu_seconds(), []
    for number, lease in enumerate(holders):
        time.sleep(max(0, began + number * period / HOLDERS - time.monotonic()))
        sent = time.perf_counter()
        lease.renew_or_acquire(lease.database)
        seconds.append(time.perf_counter() - sent)
    elapsed = time.monotonic() - began
    detail = f"{HOLDERS / elapsed:.0f} heartbeats a second, each {duration(median(seconds))}"
    load = (server_cpu_seconds() - cpu) / elapsed
    report(f"{HOLDERS:,} holders: PostgreSQL's CPU, in cores", load, detail)

    rivals = {"1,000 taken": lambda: acquire("crowded"), "none taken": lambda: acquire("empty")}
    Rounds(rivals, 15).report("Acquiring a lease", "1,000 taken", "none taken")


def run() -> None:
    cold_first_id()
    crowded_pool()
