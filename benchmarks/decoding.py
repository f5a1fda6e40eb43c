"""Reading the time out of IDs, in Python and with the command."""

import os
import subprocess
import sys
import time
import timeit
from functools import partial
from pathlib import Path
from statistics import median

from django.conf import settings
from snowflake import Snowflake

from django_snowflake import Layout, decode
from tests.support.site import Site

from .measure import Rounds, duration, report

EPOCH = Layout().epoch
FIRST = 1541815603606036480
STEP = 987_654_321_987  # About four minutes, so that no two IDs share a time.
CALLS = {
    "decode()": "decode(id_).created_at",
    "snowflake-id": "Snowflake.parse(id_, EPOCH).datetime",
}
# A child inherits its parent's peak memory, so the command reads its own.
COMMAND = "benchmarks.peak_memory"


def per_call(statement: str) -> float:
    names = {"decode": decode, "Snowflake": Snowflake, "EPOCH": EPOCH, "id_": FIRST}
    return timeit.timeit(statement, globals=names, number=2000) / 2000


def command(site: Site, file: Path, *options: str) -> tuple[float, float]:
    """The seconds and the MiB that it takes, with the start of Python and Django."""
    arguments = [sys.executable, "-m", COMMAND, "snowflake", "decode", *options]
    with file.open() as lines, Path(os.devnull).open("w") as nowhere:
        began = time.perf_counter()
        done = subprocess.run(  # noqa: S603
            arguments, stdin=lines, stdout=nowhere, stderr=subprocess.PIPE, env=site.env, check=True
        )
    return time.perf_counter() - began, float(done.stderr)


def run() -> None:
    rounds = Rounds({name: partial(per_call, call) for name, call in CALLS.items()}, 200)
    rounds.report("An ID's time", "decode()", "snowflake-id")

    site = Site(settings.BENCHMARK_FOLDER / "decoding")
    for count, options in ((1, ()), (100_000, ()), (100_000, ("--json",)), (1_000_000, ())):
        site.write("ids", "".join(f"{FIRST + n * STEP}\n" for n in range(count)))
        seconds, mib = zip(
            *(command(site, site.folder / "ids", *options) for _ in range(5)), strict=True
        )
        label = " ".join(["snowflake decode", *options]) + f", {count:,} lines: MiB"
        report(label, median(mib), duration(median(seconds)))
