"""Single situations of a crowded pool, in the simulated world."""

from contextlib import closing
from dataclasses import replace

import pytest

from django_snowflake import Layout
from django_snowflake.core.clock import Sample
from django_snowflake.core.errors import Refused
from django_snowflake.workers import layout_change
from django_snowflake.workers.borrowing import Borrower
from django_snowflake.workers.table import LeaseRow
from tests.support.simulation import TTL_MS, World

SHARED = 7


@pytest.fixture
def world():
    """The first process has the one lease."""
    with closing(World(tick_ms=10, workers=8, mutate=str)) as world:
        world.processes[0].beat()
        yield world


def take(process, count=1):
    process.beat()
    process.beat()
    return [process.world.config.layout.decode(id_) for id_ in process.generator.take(count)]


def test_a_borrowed_tick_serves_until_it_is_nearly_two_seconds_old(world):
    world.config = replace(world.config, lease_ttl=60)
    holder, borrower, _ = world.processes
    holder.restart(release=True), borrower.restart(release=True)
    world.time += TTL_MS
    holder.beat()
    (first,) = take(borrower)
    world.time += 1700
    assert borrower.generator.take(1) == [first.id + 1]
    world.time += 200
    (later,) = take(borrower)
    assert (first.worker_id, later.worker_id) == (SHARED, SHARED)
    assert (later.created_at - first.created_at).total_seconds() >= 1.89


@pytest.mark.parametrize(("seconds", "is_used"), [(3, True), (6, False)])
def test_a_tick_that_was_slow_to_arrive_is_used_unless_the_call_has_timed_out(
    world, seconds, is_used
):
    borrower = world.processes[1]
    take(borrower, 4)
    world.time += 20
    borrower.lease.ticks_wanted, borrower.link.fault = 1, "pause after"
    borrower.link.meanwhile = lambda: setattr(world, "time", world.time + 1000 * seconds)
    borrower.heartbeats[-1].join()
    before = len(world.issued)
    borrower.issue()
    assert len(world.issued) - before == is_used


def test_a_borrower_takes_a_lease_that_comes_free(world):
    holder, borrower, _ = world.processes
    take(borrower)
    holder.restart(release=True)
    world.time += 2000
    assert (take(borrower)[0].worker_id, borrower.generator.newest().source.mode) == (0, "leased")


@pytest.mark.parametrize("known_before", [False, True])
def test_a_shared_worker_id_that_somebody_holds_is_left_alone(world, known_before):
    borrower, table = world.processes[1], world.pool.table
    if known_before:
        take(borrower, 4)
        world.time += 20
    held = LeaseRow(SHARED, int(world.time) + 50, "a process with another pool")
    assert table.swap(table.row(SHARED), held)
    borrower.issue(4), borrower.beat()
    assert table.row(SHARED) == held
    assert "no tick to spare" in borrower.generator.newest().source.heartbeat.failure.message


def test_a_borrower_that_was_paused_during_a_change_of_layout_gets_nothing(world):
    holder, borrower, _ = world.processes
    take(borrower, 4)
    holder.restart(release=True)
    world.pool.config = replace(world.config, layout=Layout(worker_bits=5))
    world.time += 30
    with pytest.raises(Refused, match="are live"):  # The borrowed tick is still in use.
        layout_change._change_table(world.pool)
    world.time += 2000
    borrower.lease._next_reading = float("inf")
    borrower.link.fault = "pause before"
    borrower.link.meanwhile = lambda: layout_change._change_table(world.pool)
    before = borrower.lease.window
    borrower.issue(4), borrower.beat()
    assert (borrower.link.fault, borrower.lease.window) == (None, before)


def test_a_tick_is_not_used_if_the_server_was_replaced_meanwhile(world):
    borrower = world.processes[1]
    take(borrower, 4)
    world.time += 20
    world.fail_over(1)
    before = borrower.lease.window
    borrower.issue(4), borrower.beat()
    assert borrower.lease.window == before


def test_a_borrower_does_not_bring_back_the_layout_that_it_read_before(world):
    holder, borrower, _ = world.processes
    holder.restart(release=True)
    world.time += 30
    world.pool.config = replace(world.config, layout=Layout(worker_bits=5))
    stale = Borrower(world.config, {}, int(world.time), 0)
    layout_change._change_table(world.pool)
    borrower.lease.borrower, borrower.lease._next_reading = stale, float("inf")
    borrower.lease._clock = Sample(world.start, 0)
    for _ in range(3):
        borrower.beat()
    assert (borrower.lease.window, world.pool.table.row(SHARED).note) == (None, "")
