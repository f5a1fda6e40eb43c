"""More processes than worker IDs, on real databases."""

import json
import time
from itertools import chain

import pytest

from django_snowflake import decode, next_id, next_ids, status
from tests.conftest import on
from tests.support import writers
from tests.support.process import seconds_until_refused, together
from tests.support.releases import RELEASE_1_2, release_env
from tests.support.writers import assert_unique

FOR_LEASES = range(14)


@pytest.fixture
def crowded(site):
    """Of 16 worker IDs, one is left for a lease, and two are shared."""
    site.snowflake(LAYOUT="js53", LEASE_POOL="0-15", LEASE_TIMEOUT=20)
    site.manage("snowflake_lease", "reserve", *FOR_LEASES[1:])
    return site


def issue_for_a_while():
    ids, worst = [], 0
    for count in (1, 1, 600, 1, 3000, 1) * 2:
        began = time.time()
        ids += next_ids(count)
        dated = decode(ids[-1]).created_at.timestamp()
        worst = max(worst, began - dated, dated - time.time())
    return ids, worst, status().mode


@on()
def test_ids_ascend_and_are_dated_within_two_seconds(crowded):
    runs, errors, modes = zip(*together(crowded.processes(4), issue_for_a_while), strict=True)
    assert_unique(runs)
    assert (sorted(modes), max(errors) < 2) == (["borrowing"] * 3 + ["leased"], True)
    assert {decode(id_, "js53").worker_id for id_ in chain(*runs)} == {0, 14, 15}


def test_the_commands_and_the_signal_say_that_it_is_crowded(crowded):
    assert "crowded" not in crowded.try_manage("snowflake_lease").stderr
    holder, borrower = crowded.processes(2)
    holder(next_id)

    def borrow():
        from django_snowflake.signals import ticks_borrowed

        seen = []
        ticks_borrowed.connect(lambda ticks, **details: seen.append(ticks), weak=False)
        return next_id() and writers.wait_for(lambda: seen)

    assert borrower(borrow) == [1]
    assert "this process borrows ticks from the 2 shared ones" in borrower.log
    listed = crowded.try_manage("snowflake_lease")
    assert (" shared " in listed.stdout, "The pool is crowded" in listed.stderr) == (True, True)
    assert "The pool is crowded" in crowded.manage("snowflake", "doctor")
    assert json.loads(crowded.manage("snowflake", "doctor", "--json"))["crowded"]


def test_a_borrower_takes_a_lease_when_one_comes_free(crowded):
    crowded.snowflake(LEASE_TTL=3)
    holder, borrower = crowded.processes(2)
    holder(next_id)
    borrowed = borrower(next_id)
    holder.finish()
    writers.wait_for(lambda: borrower(lambda: next_id() and status().mode) == "leased")
    leased = borrower(next_id)
    assert decode(borrowed, "js53").worker_id in (14, 15)
    assert (decode(leased, "js53").worker_id, leased > borrowed) == (0, True)


def test_past_what_can_be_shared_a_call_waits_and_names_the_cause(crowded):
    crowded.process()(next_id)
    crowded.snowflake(LEASE_TIMEOUT=1)
    borrower = crowded.process()
    borrower(next_ids, 256)
    crowded.manage("snowflake_lease", "reserve", 14, 15)
    seconds, message = borrower(seconds_until_refused, next_id)
    assert (seconds > 0.9, "the 2 that are shared have no tick to spare" in message) == (True, True)


@on("postgresql")
def test_borrowing_costs_three_statements(crowded):
    crowded.snowflake(LEASE_POOL="7-14")
    borrower = crowded.process()
    borrower(next_ids, 256)

    def count_statements():
        from unittest.mock import patch

        from django.db.backends.utils import CursorWrapper

        spy = {"autospec": True, "side_effect": CursorWrapper.execute}
        with patch.object(CursorWrapper, "execute", **spy) as execute:
            next_ids(200)
        return execute.call_count

    assert borrower(count_statements) == 3


@on("postgresql")
@pytest.mark.slow
def test_beside_1_2_which_leases_shared_worker_ids(site):
    site.snowflake(LEASE_POOL="0-15", LEASE_TTL=1, LEASE_TIMEOUT=20)
    site.manage("snowflake_lease", "reserve", *FOR_LEASES)
    new = writers.start(site, 2)
    old = writers.start(site, 1, **release_env(site, RELEASE_1_2))
    for _ in range(3):  # The old process has to take a row that has just been borrowed from.
        site.manage("snowflake_lease", "release", 14, 15)
        time.sleep(0.5)
        writers.await_progress(old + new)
    assert together(old + new, lambda: status().mode) == ["leased", "borrowing", "borrowing"]
    assert writers.finish(old + new) < 2


@on("postgresql", "sqlite")
@pytest.mark.slow
def test_beside_borrowers_of_the_last_release(site):
    site.snowflake(LEASE_POOL="0-15", LEASE_TIMEOUT=20)
    site.manage("snowflake_lease", "reserve", *FOR_LEASES)
    both = writers.start(site, 2) + writers.start(site, 2, **release_env(site))
    time.sleep(2)
    writers.await_progress(both)
    assert together(both, lambda: status().mode) == ["borrowing"] * 4
    assert writers.finish(both) < 2
