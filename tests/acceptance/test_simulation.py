from contextlib import closing

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from django_snowflake.workers import lease as protocol
from django_snowflake.workers.borrowing import Borrower
from tests.support.simulation import TTL_MS, Duplicate, Process, RenewedAfterRelease, World

who = st.integers(0, 2)
worker_ids = st.integers(0, 1)
spans = st.sampled_from([1, 7, TTL_MS // 3, TTL_MS + 20, 5 * TTL_MS])
steps = st.builds(lambda span, sign: span * sign, spans | st.just(10**7), st.sampled_from([1, -1]))
writes = st.sampled_from([0, 1, 2, 5, 1000])
others = st.lists(
    st.tuples(
        st.sampled_from(["beat", "issue", "release", "wait", "revoke", "begin_request"]), who
    ),
    min_size=1,
    max_size=4,
)


class Simulation(RuleBasedStateMachine):
    def __init__(self, mutate=lambda sql: sql, issued=None, crowded=False, loans=None):
        super().__init__()
        self.mutate, self.issued, self.crowded, self.world = mutate, issued, crowded, None
        self.loans = [] if loans is None else loans

    @initialize(tick_ms=st.sampled_from([1, 10]), workers=st.integers(1, 2))
    def begin(self, tick_ms, workers):
        self.world = World(tick_ms, 8 if self.crowded else workers, self.mutate)
        self.world.processes[0].beat()

    def teardown(self):
        if self.world:
            self.world.close()
            self.loans.append(self.world.loans)
            if self.issued is not None:
                self.issued.append(self.world.borrowed if self.crowded else len(self.world.issued))

    def meanwhile(self, actions):
        def run():
            for action, index in actions:
                if action == "wait":
                    self.world.time += TTL_MS + 20
                elif action == "release":
                    self.world.processes[index].restart(release=True)
                elif action == "revoke":
                    self.world.operator_release(index % 2)
                else:
                    getattr(self.world.processes[index], action)()

        return run

    @rule(span=spans)
    def time_passes(self, span):
        self.world.time += span

    @rule(ticks=st.sampled_from([20, 100]))
    def everybody_goes_on_issuing(self, ticks):
        self.world.everybody_issues(ticks)

    @rule(index=who, count=st.integers(1, 6) | st.sampled_from([40, 4000]))
    def issue(self, index, count):
        self.world.processes[index].issue(count)

    @rule(index=who, span=spans)
    def issue_a_batch_after_a_pause(self, index, span):
        """It reaches back over ticks that others may have held, or that a failover has fenced."""
        self.world.time += span
        self.world.processes[index].beat(then_issue=4000)

    @rule(index=who, span=spans, fault=st.sampled_from([None, "lost", "late", "unacknowledged"]))
    def beat(self, index, span, fault):
        self.world.time += span
        self.world.processes[index].link.fault = fault
        self.world.processes[index].beat()

    @rule(index=who, span=spans, when=st.sampled_from(["before", "after"]), actions=others)
    def pause_in_a_write(self, index, span, when, actions):
        self.world.processes[index].link.meanwhile = self.meanwhile(actions)
        self.beat(index, span, f"pause {when}")

    @rule(index=who, readings=st.integers(0, 5), actions=others)
    def pause_at_a_clock_reading(self, index, readings, actions):
        self.world.processes[index].pause = (readings, self.meanwhile(actions))

    @rule(index=who, is_full=st.booleans(), can_be_lent=st.booleans())
    def connections_run_out_or_come_free(self, index, is_full, can_be_lent):
        link = self.world.processes[index].link
        link.is_full, link.can_be_lent = is_full, can_be_lent
        self.world.processes[index].beat()

    @rule(index=who, waits=st.lists(spans | st.just(2000), min_size=1, max_size=4))
    def a_request_with_a_transaction(self, index, waits):
        self.world.processes[index].begin_request()
        for span in waits:
            self.world.time += span
            self.world.processes[index].issue_in_transaction()

    @rule(index=who, span=spans, when=st.sampled_from(["before", "after"]), actions=others)
    def pause_in_a_callers_write(self, index, span, when, actions):
        process = self.world.processes[index]
        self.connections_run_out_or_come_free(index, is_full=True, can_be_lent=True)
        self.world.time += span
        process.link.fault, process.link.meanwhile = f"pause {when}", self.meanwhile(actions)
        process.issue()

    @rule(position=st.integers(0, 3))
    def a_late_write_arrives(self, position):
        if in_flight := self.world.in_flight:
            in_flight.pop(position % len(in_flight))()

    @rule(index=who, release=st.booleans(), fault=st.sampled_from([None, "late"]))
    def release_or_reset(self, index, release, fault):
        self.world.processes[index].link.fault = fault
        self.world.processes[index].restart(release)

    @rule(index=who)
    def crash(self, index):
        self.world.processes[index] = Process(self.world)

    @invariant()
    def nothing_is_issued_twice(self):
        self.world.everybody_issues(ticks=2)
        self.world.check()


class WithWrongClocks(Simulation):
    @rule(worker_id=worker_ids, reserve=st.booleans())
    def operator(self, worker_id, reserve):
        (self.world.reserve if reserve else self.world.operator_release)(worker_id)

    @rule(step=steps)
    def the_database_clock_steps(self, step):
        self.world.database_error += step

    @rule(index=who, step=steps, monotonic=st.booleans())
    def a_host_clock_steps(self, index, step, monotonic):
        process = self.world.processes[index]
        if monotonic:  # As in a suspend. Not even this clock has to be sane.
            process.slept += step
        else:
            process.wall_error += step


class WithFailovers(Simulation):
    """Keeping clear of lost grants needs a sound clock, and no reservation to be lost."""

    @rule(writes_lost=writes, between=st.none() | st.lists(who, max_size=4))
    def fail_over(self, writes_lost, between):
        self.world.fail_over(writes_lost)
        if between is not None:  # Twice in a row, and only some processes see the one between.
            for index in between:
                self.world.processes[index].beat()
                self.world.everybody_issues(ticks=10)
            self.world.fail_over(writes_lost)

    @rule(
        index=who,
        span=spans,
        when=st.sampled_from(["before", "after"]),
        lost=writes,
        actions=others,
    )
    def fail_over_during_a_pause(self, index, span, when, lost, actions):
        def run():
            self.meanwhile(actions)()
            self.world.fail_over(lost)

        self.world.processes[index].link.meanwhile = run
        self.beat(index, span, f"pause {when}")

    @rule(worker_id=worker_ids)
    def revoke(self, worker_id):
        self.world.operator_release(worker_id)

    @invariant()
    def no_id_is_more_than_a_ttl_ahead(self):
        may_lead = self.world.generation or self.crowded
        assert self.world.furthest_ahead <= (TTL_MS if may_lead else 0) + 2


def simulate(examples, machine=WithWrongClocks, **options):
    run_state_machine_as_test(
        lambda: machine(**options),
        settings=settings(
            max_examples=examples,
            stateful_step_count=40,
            phases=[Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )


def without(comparison):
    return lambda sql: sql.replace(f"AND {comparison} = %s", "AND %s IS NOT NULL")


@pytest.mark.parametrize("machine", [WithWrongClocks, WithFailovers])
@pytest.mark.parametrize("crowded", [False, True])
def test_no_id_is_issued_twice(machine, crowded):
    issued, loans = [], []
    simulate(150, machine, issued=issued, crowded=crowded, loans=loans)
    assert sum(loans) > 300
    assert sum(issued) > 1500  # It is not safe merely because nobody gets an ID.


def test_a_renewal_that_stalls_and_fails_is_followed_by_a_lease_for_the_present():
    def meanwhile():
        world.time += 5000
        other.beat()
        other.restart(release=True)

    with closing(World(1, 1, lambda sql: sql)) as world:
        stalled, other, _ = world.processes
        stalled.beat()
        stalled.link.fault, stalled.link.meanwhile = "pause before", meanwhile
        world.time += 100
        stalled.beat()
        world.check()
        assert stalled.lease.window.end > world.time


def test_it_finds_a_missing_window_check(monkeypatch):
    monkeypatch.setattr(protocol.Window, "covers", lambda *args: True)
    with pytest.raises(Duplicate):
        simulate(2000)


def test_it_finds_a_missing_reserved_until_comparison():
    with pytest.raises(Duplicate):
        simulate(2000, mutate=without("reserved_until"))


def test_it_finds_a_missing_token_comparison(monkeypatch):
    monkeypatch.setattr(World, "reserve", lambda *args: None)  # That would end in a duplicate.
    with pytest.raises(RenewedAfterRelease):
        simulate(2000, mutate=without("token"))


def test_it_finds_a_missing_fence(monkeypatch):
    monkeypatch.setattr(protocol, "current_fence", without_fence(protocol.current_fence))
    with pytest.raises(Duplicate):
        simulate(2000, WithFailovers)


def test_it_finds_a_borrower_that_ignores_the_fence(monkeypatch):
    def ignoring(config, rows, now, fence):
        return Borrower(config, rows, now, 0)

    monkeypatch.setattr(protocol, "Borrower", ignoring)
    with pytest.raises(Duplicate):
        simulate(2000, WithFailovers, crowded=True)


def test_it_finds_a_borrower_that_ignores_what_others_have_borrowed():
    with pytest.raises(Duplicate):
        simulate(2000, mutate=lambda sql: sql.replace("WHEN ", "WHEN 0 AND "), crowded=True)


def without_fence(read):
    return lambda *args, **kwargs: read(*args, **kwargs)._replace(until=0)
