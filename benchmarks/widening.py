"""`snowflake widen` beside Django's AlterField: each row has one child, and one process writes."""

import time
from itertools import count

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError

from tests.support.remote import app, kept
from tests.support.row_writers import start_writing
from tests.support.site import Site

from .measure import duration, report
from .peak_memory import peak_mib
from .storage import sql

COMMANDS = {"widen": ("snowflake", "widen", "--noinput"), "AlterField": ("migrate",)}


def write() -> float:
    began = time.perf_counter()
    app.Comment.objects.create(post=app.Post.objects.create(written="2020-01-01T00:00Z"))
    return time.perf_counter() - began


def write_a_post() -> float:
    began = time.perf_counter()
    app.Post.objects.create()
    return time.perf_counter() - began


def stop_timing() -> tuple[float, int]:
    """The longest write, and how many failed."""
    kept.stop.set()
    kept.thread.join()
    return max(kept.ids), len(kept.errors)


def run_command(name: str) -> tuple[float, float, int]:
    """The seconds, the peak MiB, and how many tries a deadlock ended."""
    began = time.perf_counter()
    for deadlocks in count():
        try:
            call_command(*COMMANDS[name])
        except DatabaseError as error:
            if "deadlock" not in str(error) or deadlocks > 5:
                raise
        else:
            break
    return time.perf_counter() - began, peak_mib(), deadlocks


def measure(name: str, rows: int) -> tuple[float, float, float]:
    with Site(settings.BENCHMARK_FOLDER / f"{name}{rows}", settings.DATABASES["default"]) as site:
        site.settings(DEFAULT_AUTO_FIELD="django.db.models.AutoField")
        site.models("counted")
        site.manage("makemigrations", "app")
        site.manage("migrate")
        sql(f"INSERT INTO app_post (written) SELECT now() FROM generate_series(1, {rows})")
        sql("INSERT INTO app_comment (post_id) SELECT id FROM app_post")
        sql("VACUUM ANALYZE app_post, app_comment")
        writer = site.process()
        writer(start_writing, write)
        site.settings(DEFAULT_AUTO_FIELD="django.db.models.BigAutoField")
        site.manage("makemigrations", "app")
        runner = site.process()
        runner.send(run_command, name)
        seconds, mib, deadlocks = runner.receive(3600)
        longest, failed = writer(stop_timing)
    sql("DROP TABLE app_comment, app_post, django_migrations")
    detail = f"in all {duration(seconds)}, {mib:.0f} MiB, {failed} failed, {deadlocks} deadlocks"
    report(f"{name}, {rows:,} rows: the longest write, in seconds", longest, detail)
    return seconds, mib, longest


def joined_tables(tables: int) -> None:
    """Each further table has a key of its own and a foreign key to the posts."""
    with Site(settings.BENCHMARK_FOLDER / f"joined{tables}", settings.DATABASES["default"]) as site:
        site.settings(DEFAULT_AUTO_FIELD="django.db.models.AutoField", TABLES=tables)
        site.models("joined")
        site.migrate()
        writer = site.process()
        writer(start_writing, write_a_post)
        site.settings(DEFAULT_AUTO_FIELD="django.db.models.BigAutoField")
        runner = site.process()
        runner.send(run_command, "widen")
        seconds = runner.receive(3600)[0]
        longest, failed = writer(stop_timing)
    sql(f"DROP TABLE app_post, {', '.join(f'app_child{n}' for n in range(tables - 1))}")
    detail = f"in all {duration(seconds)}, {failed} failed"
    report(f"widen, {tables} joined tables: the longest write, in seconds", longest, detail)


def run() -> None:
    for tables in (200, 400):
        joined_tables(tables)
    for name in COMMANDS:
        small, large = measure(name, 200_000), measure(name, 2_000_000)
        report(f"{name}, 2,000,000 rows / 200,000: time", large[0] / small[0])
        report(f"{name}, 2,000,000 rows / 200,000: peak memory", large[1] / small[1])
