"""What shows only over many IDs: memory, and how evenly the low bits are spread."""

import time
from collections import Counter
from pathlib import Path

from django_snowflake import next_id

from .measure import report


def resident_mib() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def run() -> None:
    sizes = []
    for _ in range(100):
        for _ in range(1_000_000):
            next_id()
        sizes.append(resident_mib())
    detail = f"{sizes[0]:.1f} MiB after the first million, {sizes[-1]:.1f} MiB after the last"
    report("Memory growth over 100 million IDs, MiB", max(sizes) - sizes[0], detail)

    # Each request writes to two tables, which is what gives a carried counter away.
    requests = 32_000
    tables: list[Counter[int]] = [Counter(), Counter()]
    for _ in range(requests):
        time.sleep(0.001)
        for buckets in tables:
            buckets[next_id() % 16] += 1
    fullest = max(max(buckets.values()) for buckets in tables) / (requests / 16)
    report("Fullest id % 16 bucket of a table / its share", fullest)
