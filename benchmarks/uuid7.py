"""Against a key that Django's UUID7() has PostgreSQL issue."""

from collections.abc import Callable
from functools import partial
from random import Random

from django.core.management import call_command
from django.db.models import Count

from .measure import Rounds, report, timed
from .models import CHILDREN, KEYS, LINKS, PARENTS
from .orm import bulk_create, create, empty
from .storage import MIB, sql

OURS = ["SnowflakeAutoField", "SnowflakeField"]
RIVALS = [*OURS, "UUID7"]
ROWS = 500_000


def fill(key: str) -> None:
    """Each row links to one of 10,000 parents and to one of 100,000 children."""
    parent, child, link, pick = PARENTS[key], CHILDREN[key], LINKS[key], Random(0).choice  # noqa: S311
    empty(key)
    parents = parent.objects.bulk_create([parent() for _ in range(10_000)], 5000)
    children = child.objects.bulk_create(
        [child(parent=pick(parents)) for _ in range(100_000)], 5000
    )
    for _ in range(ROWS // 5000):
        link.objects.bulk_create(
            link(parent_id=pick(parents).pk, child_id=pick(children).pk) for _ in range(5000)
        )
    sql(f"VACUUM ANALYZE {', '.join(model._meta.db_table for model in (parent, child, link))}")


def join(key: str) -> float:
    rows = LINKS[key].objects.filter(parent__title="", child__title="")
    return timed(lambda: rows.aggregate(Count("pk")))


def page(key: str) -> float:
    rows = LINKS[key].objects.select_related("parent", "child").order_by("-pk")
    return timed(lambda: list(rows[:1000]))


def compare(label: str, measure: Callable[[str], float], rounds: int) -> None:
    result = Rounds({key: partial(measure, key) for key in RIVALS}, rounds)
    for key in OURS:
        result.report(label, key, "UUID7")


def run() -> None:
    if "UUID7" not in KEYS:
        print("This part needs Django 6.1 and PostgreSQL 18. See docs/benchmarks.md.")
        return
    call_command("migrate", run_syncdb=True, verbosity=0)
    compare("create()", create, 120)
    compare("bulk_create of 100,000", bulk_create, 12)
    for key in RIVALS:
        fill(key)
    compare("Counting a join of three tables", join, 30)
    compare("select_related() of 1,000", page, 60)
    for part, function in (("Table", "pg_table_size"), ("Indexes", "pg_indexes_size")):
        mib = {k: sql(f"SELECT {function}('{LINKS[k]._meta.db_table}')")[0] / MIB for k in RIVALS}
        for key in OURS:
            detail = f"{mib[key]:.1f} MiB against {mib['UUID7']:.1f} MiB"
            report(f"{part}: {key} / UUID7", mib[key] / mib["UUID7"], detail)
