"""Single situations in the simulated world. The long search is in the acceptance tests."""

from contextlib import closing
from random import Random

import pytest

from django_snowflake.core.errors import Refused
from django_snowflake.workers.table import RESERVED, SERVER_ROW, LeaseRow, ahead_note, choose_worker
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
    assert survivor.generator.newest().source.lease.events.counts["acquired"] == 1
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


def test_a_renewal_does_not_write_its_forgotten_lease_over_a_reservation(world):
    holder = world.processes[0]
    holder.beat()
    world.fail_over(1000)
    world.pool.table.swap(None, reservation := LeaseRow(0, 0, RESERVED))
    holder.beat()
    assert (world.pool.table.row(0), holder.lease.window) == (reservation, None)


def test_a_grant_is_not_used_if_the_layout_changed_meanwhile(world):
    table, process = world.pool.table, world.processes[0]
    header = table.header()
    process.link.fault = "pause before"
    process.link.meanwhile = lambda: table.swap(header, header._replace(note="another"))
    process.beat()
    assert process.lease.window is None


def test_a_fence_that_is_more_than_a_ttl_away_is_refused(world):
    table, process = world.pool.table, world.processes[0]
    record = table.row(SERVER_ROW)
    table.swap(record, record._replace(reserved_until=int(world.time) + 60_000))
    process.beat()
    assert process.lease.window is None
    assert "same" in process.generator.newest().source.heartbeat.failure.message


def test_a_reservation_starts_at_the_fence_and_ends_with_a_ttl_of_grace(world):
    world.fail_over(0)
    assert world.pool.reserve(0, "").reserved_until >= world.time + TTL_MS - 2
    world.time += 10 * TTL_MS
    world.pool.release(0)
    assert world.pool.table.row(0).reserved_until >= world.time + TTL_MS - 2


def test_a_grant_is_not_used_if_the_server_was_replaced_meanwhile(world):
    process = world.processes[0]
    process.link.fault, process.link.meanwhile = "pause after", lambda: world.fail_over(1)
    process.beat()
    assert process.lease.window is None


def test_a_release_gives_back_nothing_from_before_its_window(world):
    process = world.processes[0]
    process.beat()
    start = process.lease.window.start
    process.lease.release(0)
    assert world.pool.table.row(0).reserved_until == start


def test_a_lease_starts_after_ids_that_the_last_holder_dated_ahead(world):
    process, now = world.processes[0], int(world.time)
    world.pool.table.swap(None, LeaseRow(0, now + 200, "", note=ahead_note(now - 1)))
    process.beat()
    assert process.lease.window.start == now + 200


def test_a_fence_covers_a_forgotten_lease_although_the_new_clock_is_behind(world):
    holder = world.processes[0]
    holder.beat()
    forgotten_until = holder.lease.window.end
    world.fail_over(1000)
    world.database_error = -100
    holder.beat()
    assert world.pool.table.row(SERVER_ROW).reserved_until >= forgotten_until


def test_a_renewal_that_arrives_late_is_not_lowered(world):
    process = world.processes[0]
    process.beat()
    world.time += 100
    process.link.fault = "unacknowledged"
    process.beat()
    reached = world.pool.table.row(0).reserved_until
    world.database_error = -90
    process.beat()
    assert world.pool.table.row(0).reserved_until >= reached


def test_a_worker_id_that_has_rested_is_preferred():
    rows = {0: LeaseRow(0, 999, ""), 1: LeaseRow(1, 0, "")}
    assert {choose_worker(range(2), rows, 1000, 300, Random(seed)) for seed in range(9)} == {1}


def test_a_worker_id_that_is_spoken_for_far_ahead_cannot_be_reserved(world):
    world.pool.table.swap(None, LeaseRow(0, int(world.time) + 10**7, ""))
    with pytest.raises(Refused, match="a clock may have jumped"):
        world.pool.reserve(0, "")


def test_a_record_that_has_gone_sets_a_fence(world):
    process = world.processes[0]
    process.beat()
    world.cursor.execute("DELETE FROM django_snowflake_lease WHERE worker_id < -1")
    process.beat()
    assert world.pool.table.row(SERVER_ROW).reserved_until > world.time


def test_a_batch_begins_in_ticks_that_passed_unused_and_a_single_id_is_dated_now(world):
    process = world.processes[0]
    process.beat()
    process.issue()
    world.time += 100

    def age(ids):
        return int(world.time) - round(
            world.config.layout.decode(ids[0]).created_at.timestamp() * 1000
        )

    ages = [age(process.generator.take(wanted)) for wanted in (40, 36, 2)]
    assert (ages, age(process.generator.take(1))) == ([99, 98, 97], 0)
    world.time += 3
    assert age(process.generator.take(4000)) == 2  # Never into a tick that it has used.


def test_a_batch_never_begins_before_its_lease_was_taken(world):
    """Until then a host with that fixed WORKER_ID may have been issuing."""
    earlier, later, _ = world.processes
    earlier.beat()
    earlier.restart(release=True)
    world.time += 500
    taken_at = int(world.time)
    later.beat()
    world.time += 5
    first = world.config.layout.decode(later.generator.take(4000)[0])
    assert taken_at <= round(first.created_at.timestamp() * 1000) < int(world.time)
