from hypothesis import given
from hypothesis import strategies as st

from django_snowflake.core.clock import Clock, Sample
from django_snowflake.doctor.clocks import Reading, agreeing, overlap


def reading(offset, error, stratum=None, delay=1):
    return Reading(f"{offset}", offset, delay, error, stratum)


def test_the_interval_that_most_sources_agree_on():
    good = [reading(10, 1), reading(10.5, 0.5), reading(11, 1)]
    group = agreeing([reading(15, 1, stratum=1), *good])
    assert (group, overlap(group)) == (good, (10, 11))


def test_the_best_source_is_by_stratum_then_delay_and_breaks_a_tie():
    near, far, database = reading(1, 5, 2, 3), reading(2, 5, 2, 9), reading(3, 5, None, 0.1)
    assert agreeing([database, far, near]) == [near, far, database]
    assert agreeing([database, reading(99, 1, 3)])[0].offset_ms == 99
    assert agreeing([]) == []


def test_a_sample_is_placed_in_the_middle_of_the_round_trip():
    sample = Sample.take(lambda: 5000, iter([1.0, 1.5]).__next__)
    assert (sample.at(1.25), sample.delay) == (5000, 500)


def test_the_lowest_delay_is_trusted_until_the_clock_moves():
    sharp = Sample(offset=100, delay=2)
    assert sharp.updated(Sample(120, 80)) is sharp
    assert sharp.updated(Sample(101, 1)).offset == 101
    assert sharp.updated(Sample(900, 80)).offset == 859.5


def test_a_stall_on_one_side_of_a_round_trip_does_not_move_the_clock():
    drifted, stall = 103, 4000
    assert Sample(100, 1).updated(Sample(drifted + stall / 2, stall)).offset == drifted - 0.5


def test_a_clock_that_is_ahead_slews_by_five_percent():
    clock = Clock(0, 1000).corrected(0, 900)
    assert [clock.at(second) for second in (0, 1, 2, 3)] == [1000, 1950, 2900, 3900]


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(-(10**6), 10**6))))
def test_a_clock_never_steps_back(corrections):
    clock, moment, last = Clock(0, 0), 0, 0
    for seconds, truth in corrections:
        moment += seconds
        clock = clock.corrected(moment, truth)
        assert clock.at(moment) >= max(last, truth)
        last = clock.at(moment)
