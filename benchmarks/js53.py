"""The one setting under the layout js53, whose ticks are few, on a model of five columns."""

import time
from functools import partial

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.test import override_settings

from django_snowflake import next_id

from .measure import Rounds, timed
from .models import WIDE


def bulk_create(rows: int, batch_size: int | None, key: str) -> float:
    model = WIDE[key]
    with connection.cursor() as cursor:
        cursor.execute(f"TRUNCATE {model._meta.db_table}")
    time.sleep(1)  # Otherwise a round would start without the ticks that the last one used.
    return timed(lambda: model.objects.bulk_create([model() for _ in range(rows)], batch_size))


def create(key: str) -> float:
    return timed(lambda: [WIDE[key].objects.create() for _ in range(100)]) / 100


def run() -> None:
    call_command("migrate", run_syncdb=True, verbosity=0)
    for layout in ("js53", "twitter"):
        own = {"LAYOUT": layout, "LEASE_TABLE": f"leases_{layout}"}
        with override_settings(SNOWFLAKE=settings.SNOWFLAKE | own):
            next_id()
            for label, measure, rounds in (
                ("create()", create, 40),
                ("25,000 rows in batches of 1,000", partial(bulk_create, 25_000, 1000), 6),
                ("25,000 rows with no batch_size", partial(bulk_create, 25_000, None), 6),
                ("100,000 rows in batches of 1,000", partial(bulk_create, 100_000, 1000), 4),
            ):
                result = Rounds({key: partial(measure, key) for key in WIDE}, rounds)
                result.report(f"{layout}: {label}", "SnowflakeAutoField", "BigAutoField")
