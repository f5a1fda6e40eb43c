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
