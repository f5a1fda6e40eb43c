"""BackdateIds on PostgreSQL: each row has one child, and ten rows share a millisecond."""

import time

from django.conf import settings
from django.core.management import call_command

from django_snowflake.operations import BackdateIds
from tests.support.site import Site

from .measure import duration, report
from .peak_memory import peak_mib
from .storage import sql


def migrate() -> tuple[float, float]:
    began = time.perf_counter()
    call_command("migrate", verbosity=0)
    return time.perf_counter() - began, peak_mib()


def backdate(rows: int) -> tuple[float, float]:
    with Site(settings.BENCHMARK_FOLDER / str(rows), settings.DATABASES["default"]) as site:
        site.models("written")
        site.manage("makemigrations", "app")
        site.manage("migrate")
        sql(
            "INSERT INTO app_post SELECT n, '2020-01-01'::timestamptz + n * interval '0.1 ms' "
            f"FROM generate_series(1, {rows}) n"
        )
        sql("INSERT INTO app_comment SELECT id, id FROM app_post")
        sql("ANALYZE app_post, app_comment")
        site.migration("0002_backdate", BackdateIds("post", "written"))
        seconds, mib = site.process()(migrate)
        if sql("SELECT min(post_id) FROM app_comment")[0] <= rows:
            raise RuntimeError("The rows were not backdated.")
    sql("DROP TABLE app_comment, app_post, app_post_id_map, django_migrations")
    return seconds, mib


def run() -> None:
    small, large = backdate(100_000), backdate(1_000_000)
    times = f"{duration(large[0])} against {duration(small[0])}"
    report("Backdating 1,000,000 rows / 100,000: time", large[0] / small[0], times)
    sizes = f"{large[1]:.0f} MiB against {small[1]:.0f} MiB"
    report("Backdating 1,000,000 rows / 100,000: peak memory", large[1] / small[1], sizes)
