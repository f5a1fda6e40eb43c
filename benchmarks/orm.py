"""Models with our key against the same models with BigAutoField, on PostgreSQL.

Where the time goes:

- A counter's INSERT has one column fewer for Django and the driver to prepare.
- The auto field reads its key back, as Django does with a counter's, since a trigger may have
  replaced it.
- SnowflakeField issues an ID in Model(), and has a descriptor. That makes Python create each
  instance's __dict__, which the garbage collector then has to visit. A foreign key has that effect
  under any primary key.
"""

import timeit
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from django.core.management import call_command
from django.db import connection

from django_snowflake import next_id

from .measure import Rounds, timed
from .models import CHILDREN, KEYS, PARENTS

ROWS = 100_000


def empty(key: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"TRUNCATE {PARENTS[key]._meta.db_table} CASCADE")


def instantiate(key: str) -> float:
    return timeit.timeit(PARENTS[key], number=5000) / 5000


def create(key: str) -> float:
    return timeit.timeit(PARENTS[key].objects.create, number=100) / 100


def bulk_create(key: str) -> float:
    model = PARENTS[key]
    empty(key)
    return timed(lambda: model.objects.bulk_create([model() for _ in range(ROWS)], 5000))


def graph(key: str) -> float:
    parent, child = PARENTS[key], CHILDREN[key]

    def build() -> None:
        parents = [parent() for _ in range(ROWS // 10)]
        children = [child(parent=each) for each in parents for _ in range(4)]
        parent.objects.bulk_create(parents, 5000)
        child.objects.bulk_create(children, 5000)

    empty(key)
    return timed(build)


def load(models: Mapping[str, Any], key: str) -> float:
    return timed(lambda: list(models[key].objects.all()))


def compare(label: str, measure: Callable[[str], float], rounds: int) -> None:
    keys = [key for key in KEYS if key != "UUID7"]
    result = Rounds({key: partial(measure, key) for key in keys}, rounds)
    for key in keys[1:]:
        result.report(label, key, "BigAutoField")


def run() -> None:
    call_command("migrate", run_syncdb=True, verbosity=0)
    next_id()
    compare("Model()", instantiate, 200)
    compare("create()", create, 120)
    compare("bulk_create of 100,000", bulk_create, 12)
    compare("Loading 100,000", partial(load, PARENTS), 24)
    compare("bulk_create of a graph", graph, 8)
    compare("Loading 40,000 with a foreign key", partial(load, CHILDREN), 24)
