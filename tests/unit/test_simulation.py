"""Single situations in the simulated world. The long search is in the acceptance tests."""

from contextlib import closing

import pytest

from tests.support.simulation import TTL_MS, World


@pytest.fixture
def world():
    with closing(World(tick_ms=1, workers=1, mutate=str)) as world:
        yield world


def test_a_restored_copy_does_not_give_back_the_originals_window(world):
    process = world.processes[0]
    process.beat()
    before = world.pool.table.rows()
    process.wall_error += 5000
    process.restart(release=True)
    assert world.pool.table.rows() == before != {}


def test_a_pause_in_mid_beat_is_followed_by_another_beat_at_once(world):
    process = world.processes[0]
    process.beat()
    process.link.fault = "pause after"
    process.link.meanwhile = lambda: setattr(world, "time", world.time + 2 * TTL_MS)
    assert process.heartbeats[0]._step() == 0


def issue_for(world, milliseconds):
    for _ in range(milliseconds // 10):
        for process in world.processes[:2]:
            process.beat()
        world.everybody_issues(ticks=10)
    world.check()


def test_a_holder_that_slept_while_its_row_was_taken_and_forgotten_starts_at_the_fence(world):
    sleeper, taker, _ = world.processes
    sleeper.beat()
    world.time += TTL_MS + 20
    taker.beat()
    world.fail_over(1)
    sleeper.beat()
    assert sleeper.lease.window.gap.stop >= taker.lease.window.end


def test_a_survivor_writes_its_lease_back_and_skips_only_to_the_fence(world):
    survivor = world.processes[0]
    survivor.beat()
    world.time += 50
    world.fail_over(1000)
    issue_for(world, 2 * TTL_MS)
    assert survivor.generator.newest().source._events.counts["acquired"] == 1
    assert 0 < world.furthest_ahead <= 51


def test_a_holder_that_never_saw_the_database_between_two_failovers(world):
    absent, newcomer, _ = world.processes
    absent.beat()
    world.time += 50
    world.fail_over(1000)
    for _ in range(4):
        world.time += 10
        newcomer.beat()
    world.fail_over(1000)
    absent.beat()
    world.everybody_issues(ticks=2 * TTL_MS)
    world.check()


def test_a_renewal_whose_answer_was_lost_keeps_the_worker_id(world):
    process = world.processes[0]
    process.beat()
    world.time += 50
    process.link.fault = "unacknowledged"
    process.beat()
    world.time += 50
    process.beat()
    assert process.lease.window.end >= world.time + TTL_MS - 1


def test_a_fence_from_a_clock_that_was_far_ahead_is_drawn_again(world):
    world.database_error = 10**9
    world.fail_over(0)
    world.pool.fence()
    world.database_error = 0
    issue_for(world, 50)
    assert world.issued
