"""No ID is what another one becomes in JavaScript or in a spreadsheet."""

import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from random import Random

import pytest
import time_machine
from hypothesis import given, settings
from hypothesis import strategies as st

from django_snowflake import Layout, next_id, next_ids
from django_snowflake.core import bits as bits_module
from django_snowflake.core.clock import Host
from django_snowflake.core.generator import Generator, NotYet, Source, tick_block
from django_snowflake.core.layout import bits_of
from django_snowflake.core.rounding import in_javascript
from django_snowflake.workers.fixed_source import FixedSource
from tests.support.rounding import hits, node

BORDERS = [10**n for n in range(15, 19)] + [2**n for n in range(53, 63)]
sizes = st.sampled_from(BORDERS) | st.integers(0, 99).map(lambda n: int(1e15 * 9000 ** (n / 99)))


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    monkeypatch.setattr(bits_module, "_random_bits", Random(0).getrandbits)


class OneTick(Source):
    def __init__(self, bits, number):
        self.arguments = bits, bits.epoch + (number >> bits.time_shift) * bits.tick_ms
        self.worker_id = bits.part("worker", number)

    def next_block(self, last, wanted):
        if last.until:
            raise NotYet(0)
        return tick_block(self, *self.arguments, self.worker_id, None, 2**20, float("inf"))[0]


def drain(generator, batch):
    ids = []
    with suppress(NotYet):
        while True:
            ids += generator.take(batch)
    return ids


@settings(max_examples=120)
@given(sizes, st.sampled_from([4, 8, 10, 12]), st.sampled_from([1, 7, 5000]), st.randoms())
def test_neighbouring_workers_at_any_size(size, sequence_bits, batch, random):
    bits = bits_of(Layout(epoch=0, worker_bits=22 - sequence_bits, sequence_bits=sequence_bits))
    ids = []
    for neighbour in (-1, 0, 1):
        base = (size // bits.capacity + neighbour) * bits.capacity
        # A round start is the case that matters, and it is rare.
        step = random.choice([1, 2, 10, 16, 100, 1000])
        bits.first_sequence = lambda base=base, step=step: -base % step % bits.spread
        ids += drain(Generator(OneTick(bits, base)), batch)
    assert ids == sorted(ids)
    assert not hits(ids)


def test_processes_that_share_a_state_file(tmp_path):
    clock, ids, random = [0.0], [], Random(0)
    host = Host(lambda: clock[0], lambda: 1_800_000_000 + clock[0])
    processes = [
        Generator(FixedSource(Layout(), n // 2, tmp_path / str(n // 2), 1, host), host.monotonic)
        for n in range(4)
    ]
    for tick in range(400):
        clock[0] += 0.002
        for process in random.choices(processes, k=12):
            ids += process.take(random.choice([1, 1, 30]))
        if tick % 100 == 0:
            ids += chain(*(drain(process, 500) for process in processes))
    assert any(id_ % 100 == 0 for id_ in ids)
    assert not hits(ids)


def test_ids_from_memory_on_threads():
    def issue(batch):
        return [id_ for _ in range(300) for id_ in (next_id(), *next_ids(batch))]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert not hits(list(chain(*threads.map(issue, [0, 1, 3, 50]))))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    "size", [2 * 10**15, 2**53, 5 * 10**16, 5 * 10**17, 2 * 10**18, 9 * 10**18]
)
def test_first_ids_spread_evenly(size):
    bits, count = bits_of(Layout()), 25_600
    ids = [Generator(OneTick(bits, size + (n << 22))).take(1)[0] for n in range(1, count)]
    for divisor in (2, 16, 100, 256):
        buckets = Counter(id_ % divisor for id_ in ids)
        share = count / divisor
        assert all(abs(buckets[n] - share) < 0.1 * share + 4 * share**0.5 for n in range(divisor))


def test_js53_uses_every_number(settings):
    settings.SNOWFLAKE = {"LAYOUT": "js53"}
    with time_machine.travel(datetime(2030, 1, 1, tzinfo=UTC), tick=False):
        ids = next_ids(200)
    assert ids == list(range(ids[0], ids[0] + 200))


def test_node_agrees():
    bits = bits_of(Layout())
    numbers = (size + n * 4096 for size in (2**53, 10**17, 2**61, 9 * 10**18) for n in range(2))
    ids = [id_ for number in numbers for id_ in drain(Generator(OneTick(bits, number)), 5000)]
    script = "console.log(JSON.stringify(JSON.parse(text).map(n => [`${BigInt(n)}`, `${n}`])))"
    rounded = [set(map(int, pair)) for pair in node(script, json.dumps(ids))]
    assert rounded == list(map(in_javascript, ids))
    changed = set().union(*(each - {id_} for id_, each in zip(ids, rounded, strict=True)))
    assert changed
    assert changed.isdisjoint(ids)
