"""IDs under a project's own tests. No test here may touch the database."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.test import SimpleTestCase

from django_snowflake import (
    Layout,
    LayoutExhausted,
    SnowflakeError,
    decode,
    next_id,
    next_ids,
    reset,
    status,
)
from django_snowflake.core import bits as bits_module
from django_snowflake.testing import real_workers, repeatable_ids
from django_snowflake.tickets import next_ticket
from tests.testapp.models import Post

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)


def test_needs_no_thread_or_file(settings, tmp_path):
    settings.SNOWFLAKE = {"WORKER_ID": 7, "STATE_DIR": tmp_path}
    threads = set(threading.enumerate())
    assert Post().decoded_id.worker_id != 7  # A process that the test starts would use that.
    assert status().mode == "memory"
    assert set(threading.enumerate()) <= threads
    assert list(tmp_path.iterdir()) == []


def test_follows_a_clock_both_ways_and_stays_unique():
    ids = []
    for moment in (NOON, NOON - timedelta(days=400), NOON):
        with time_machine.travel(moment, tick=False):
            ids += [next_id(), next_id()]
            assert decode(ids[-1]).created_at == moment
        reset()
    assert len(set(ids)) == 6


@pytest.mark.parametrize("start", [0, 255], ids=["round first ID", "latest start"])
def test_spills_into_later_ticks_while_frozen(monkeypatch, start):
    monkeypatch.setattr(bits_module, "_random_bits", lambda _: start)
    with time_machine.travel(NOON + timedelta(days=1, seconds=start), tick=False):
        ids = next_ids(20_000) + [next_id() for _ in range(5000)]
    assert ids == sorted(set(ids))
    assert decode(ids[-1]).created_at - decode(ids[0]).created_at == timedelta(milliseconds=6)


def test_a_clock_before_the_epoch_still_gives_ids():
    with time_machine.travel(datetime(1999, 1, 1, tzinfo=UTC)):
        assert decode(next_id()).created_at.year == 2010


def test_last_tick_works_and_the_next_raises():
    end = Layout().ends_at
    with time_machine.travel(end - timedelta(milliseconds=1), tick=False):
        assert 2**63 - 2**22 <= next_id() < 2**63
    with time_machine.travel(end, tick=False), pytest.raises(LayoutExhausted, match="2080"):
        next_id()


def test_threads():
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: [next_id() for _ in range(2000)], range(8)))
    assert len({id_ for run in runs for id_ in run}) == 16_000


@pytest.mark.parametrize(
    ("count", "error"), [(-1, ValueError), (10_000_001, ValueError), (1.0, TypeError)]
)
def test_bad_batch(count, error):
    assert next_ids(0) == []
    with pytest.raises(error, match="count"):
        next_ids(count)


def test_switch_to_real_workers(settings, tmp_path):
    settings.SNOWFLAKE = {"WORKER_ID": 7, "STATE_DIR": tmp_path}
    with time_machine.travel(NOON + timedelta(days=9999)):
        next_id()
    with real_workers():
        assert abs(decode(next_id()).created_at - datetime.now(UTC)) < timedelta(seconds=30)
        assert status().mode == "fixed"
    assert (tmp_path / "worker-7.state").exists()
    next_id()
    assert status().mode == "memory"


def test_repeatable_ids_are_the_same_on_every_run_and_leave_the_others_alone():
    def draw():
        return [Post().id, *next_ids(5000), next_ticket("repeatable")]

    before = next_ticket("repeatable")
    with repeatable_ids():
        first = draw()
        with repeatable_ids():
            assert not set(draw()) & set(first)
    with time_machine.travel(NOON):
        assert repeatable_ids()(draw)() == first
    assert (first[0], first[-1], len(set(first))) == (1874606530364436480, 1, 5002)
    assert next_ticket("repeatable") > before
    assert decode(next_id()).created_at.year > 2025
    with (
        real_workers(),
        pytest.raises(SnowflakeError, match="only in a test run"),
        repeatable_ids(),
    ):
        pass


@repeatable_ids()
class TestAsAClassDecorator(SimpleTestCase):
    def test_each_test_starts_again(self):
        assert decode(next_id()).sequence == 0
        assert decode(next_id()).sequence == 1
