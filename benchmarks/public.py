"""Public IDs against sqids and a UUID's text, and their cost in an API."""

import timeit
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from django.core.management import call_command
from sqids import Sqids

from django_snowflake import next_id
from django_snowflake.rest_framework import SnowflakeModelSerializer

from .measure import Rounds
from .models import PARENTS, Shared


def each(action: Callable[[], object], number: int) -> Callable[[], float]:
    return lambda: timeit.timeit(action, number=number) / number


def page(model: Any) -> Callable[[], object]:
    model.objects.all().delete()
    model.objects.bulk_create(model() for _ in range(100))
    meta = type("Meta", (), {"model": model, "fields": "__all__"})
    serializer = type("Serializer", (SnowflakeModelSerializer,), {"Meta": meta})
    return lambda: serializer(model.objects.all(), many=True).data


def run() -> None:
    call_command("migrate", run_syncdb=True, verbosity=0)
    key, field, sqids = next_id(), Shared.public_id, Sqids()
    rivals = {
        "encode": each(partial(field.encode, key), 2000),
        "decode": each(partial(field.decode, field.encode(key)), 2000),
        "sqids encode": each(partial(sqids.encode, [key]), 100),
        "sqids decode": each(partial(sqids.decode, sqids.encode([key])), 100),
        "str(uuid4())": each(lambda: str(uuid.uuid4()), 2000),
    }
    result = Rounds(rivals, 100)
    for name in ("encode", "decode"):
        result.report("One ID", name, "str(uuid4())")
        result.report("One ID", name, f"sqids {name}")
    pages = {"public": each(page(Shared), 10), "plain": each(page(PARENTS["SnowflakeField"]), 10)}
    Rounds(pages, 100).report("Fetching and serializing 100 rows", "public", "plain")
