"""The time to issue an ID, beside the peers. Ours runs on a real lease.

Where the time goes:

- A new millisecond runs about ten functions that the pause has pushed out of the processor's
  caches. With WORKER_ID, it also opens, locks, reads and writes the state file.
- The processor limits the sustained rate of next_id(). To fill every tick, a call has 255 ns.
- Sustained tickets wait for the database, since a block has at most TICKET_BLOCK numbers.
"""

import time
import timeit
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import median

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


def sustained(statement: str, ids_per_call: int = 1) -> Callable[[], float]:
    timer = timeit.Timer(statement, globals=NAMES)
    return lambda: timer.timeit(2_000_000 // ids_per_call) / 2_000_000


@contextmanager
def fixed_worker_id() -> Iterator[None]:
    changed = partial(setting_changed.send, None, setting="SNOWFLAKE", value=None, enter=True)
    usual = settings.SNOWFLAKE
    settings.SNOWFLAKE = {"WORKER_ID": 7, "STATE_DIR": settings.BENCHMARK_FOLDER}
    changed()
    yield
    settings.SNOWFLAKE = usual
    changed()


def run() -> None:
    rivals = {name: after_a_pause(call, 1000) for name, call in CALLS.items()}
    burst = Rounds(rivals | {"next_ids(1000)": after_a_pause("next_ids(1000)", 1, 1000)}, 400)
    burst.report("Burst", "next_id()", "snowflake-id")
    burst.report("Burst", "next_id()", "uuid-utils uuid7")
    for peer in ("sonyflake-turbo", "tsidpy", "uuid4", "python-ulid"):
        burst.report("Burst", "next_id()", peer)
    burst.report("Per ID", "next_ids(1000)", "snowflake-id")
    draw_chart(burst, "snowflake-id", Path("dist/speed.svg"))

    first_id()
    calls = {"next_ticket()": "next_ticket('orders')", "snowflake-id": CALLS["snowflake-id"]}
    tickets = Rounds({name: sustained(call) for name, call in calls.items()}, 9)
    tickets.report("Sustained", "next_ticket()", "snowflake-id")
    share_of_ceiling()
    with fixed_worker_id():
        share_of_ceiling()


def first_id() -> None:
    label = "First ID of a millisecond"
    quiet = {name: after_a_pause(CALLS[name], 1) for name in ("next_id()", "uuid4")}
    Rounds(quiet, 3000).report(label, "next_id()", "uuid4")

    def typical(mode: Callable[[], AbstractContextManager[None]]) -> float:
        with mode():  # A process has one mode at a time, so each turn is a hundred calls.
            next_id()
            return median(quiet["next_id()"]() for _ in range(100))

    modes = {"fixed": partial(typical, fixed_worker_id), "leased": partial(typical, nullcontext)}
    Rounds(modes, 21).report(label, "fixed", "leased")


def share_of_ceiling() -> None:
    """On a slow processor, single calls cannot keep up with the layout, but batches can."""
    rivals = {"next_id()": sustained("next_id()"), "next_ids()": sustained("next_ids(1000)", 1000)}
    rounds = Rounds(rivals, 9)
    for name in rivals:
        rate = 1 / rounds.median(name)
        label = f"Sustained {name}, {status().mode}: share of the layout's ceiling"
        report(label, rate / CEILING, f"{rate:,.0f} a second")
