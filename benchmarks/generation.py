"""The time to issue an ID, beside the peers. Ours runs on a real lease."""

import time
import timeit
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import uuid_utils
from django.conf import settings
from django.core.signals import setting_changed
from snowflake import SnowflakeGenerator
from sonyflake_turbo import SonyFlake
from tsidpy import TSIDGenerator
from ulid import ULID

from django_snowflake import next_id, next_ids, status
from django_snowflake.tickets import next_ticket

from .chart import draw_chart
from .measure import Rounds, report

CEILING = 4_096_000
NAMES = {
    "next_id": next_id,
    "next_ids": next_ids,
    "next_ticket": next_ticket,
    # Each peer is given its machine ID, since some would look one up over the network.
    "snowflake": SnowflakeGenerator(1),
    "sonyflake": SonyFlake(*range(256)),  # With fewer it would spend its time asleep.
    "tsid": TSIDGenerator(node=1).create,
    "uuid7": uuid_utils.uuid7,
    "uuid4": uuid.uuid4,
    "ULID": ULID,
}
CALLS = {
    "next_id()": "next_id()",
    "snowflake-id": "next(snowflake)",
    "sonyflake-turbo": "next(sonyflake)",
    "uuid-utils uuid7": "uuid7()",
    "tsidpy": "tsid()",
    "uuid4": "uuid4()",
    "python-ulid": "ULID()",
}


def after_a_pause(statement: str, calls: int, ids_per_call: int = 1) -> Callable[[], float]:
    timer = timeit.Timer(statement, globals=NAMES)

    def seconds_per_id() -> float:
        time.sleep(0.002)  # So each measurement pays for a new millisecond.
        return timer.timeit(calls) / calls / ids_per_call

    return seconds_per_id


def sustained(statement: str) -> Callable[[], float]:
    timer = timeit.Timer(statement, globals=NAMES)
    return lambda: timer.timeit(2_000_000) / 2_000_000


@contextmanager
def fixed_worker_id() -> Iterator[None]:
    changed = partial(setting_changed.send, None, setting="SNOWFLAKE", value=None, enter=True)
    settings.SNOWFLAKE = {"WORKER_ID": 7, "STATE_DIR": settings.BENCHMARK_FOLDER}
    changed()
    yield
    settings.SNOWFLAKE = {}
    changed()


def run() -> None:
    rivals = {name: after_a_pause(call, 1000) for name, call in CALLS.items()}
    burst = Rounds(rivals | {"next_ids(1000)": after_a_pause("next_ids(1000)", 1, 1000)}, 400)
    burst.report("Burst", "next_id()", "snowflake-id", at_most=0.6)
    burst.report("Burst", "next_id()", "uuid-utils uuid7", at_most=1)
    for peer in ("sonyflake-turbo", "tsidpy", "uuid4", "python-ulid"):
        burst.report("Burst", "next_id()", peer)
    burst.report("Per ID", "next_ids(1000)", "snowflake-id", at_most=0.1)
    draw_chart(burst, "snowflake-id", Path("dist/speed.svg"))

    _quiet_and_sustained(at_most=1.5, at_least=0.95)
    calls = {"next_ticket()": "next_ticket('orders')", "snowflake-id": CALLS["snowflake-id"]}
    tickets = Rounds({name: sustained(call) for name, call in calls.items()}, 9)
    tickets.report("Sustained", "next_ticket()", "snowflake-id", at_most=0.5)
    with fixed_worker_id():
        _quiet_and_sustained(at_most=None, at_least=0.8)


def _quiet_and_sustained(at_most: float | None, at_least: float) -> None:
    quiet = Rounds({name: after_a_pause(CALLS[name], 1) for name in ("next_id()", "uuid4")}, 1500)
    mode = status().mode
    quiet.report(f"First ID of a millisecond, {mode}", "next_id()", "uuid4", at_most=at_most)
    rate = 1 / Rounds({"ours": sustained("next_id()")}, 9).median("ours")
    label = f"Sustained, {mode}: share of the layout's ceiling"
    report(label, rate / CEILING, f"{rate:,.0f} a second", at_least=at_least)
