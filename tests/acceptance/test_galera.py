"""Leases and tickets through all three nodes of a cluster at once."""

import signal
from contextlib import ExitStack
from itertools import chain

from django_snowflake import next_id, release, status
from django_snowflake.tickets import next_ticket
from tests.support import writers
from tests.support.process import seconds_until_refused, together
from tests.support.servers import GaleraNode, wait_for
from tests.support.site import Site


def contend():
    ids = [(next_id(), release())[0] for _ in range(25)]
    return [id_ >> 12 for id_ in ids], [next_ticket("t") for _ in range(40)], status().failures


def test_contention_a_lost_quorum_and_a_dead_node(tmp_path):
    with ExitStack() as stack:
        first = stack.enter_context(GaleraNode())
        nodes = [first, *(stack.enter_context(GaleraNode(first)) for _ in range(2))]
        name, sites = first.new_database()["NAME"], []
        for node in nodes:
            site = Site(tmp_path / str(node.port), node.settings | {"NAME": name})
            site.snowflake(LEASE_POOL="0-2", LEASE_TTL=2, LEASE_TIMEOUT=30, TICKET_BLOCK=1)
            sites.append(stack.enter_context(site))
        sites[0].manage("migrate")

        processes = [site.process() for site in sites]
        ticks, tickets, _ = zip(*together(processes, contend), strict=True)
        assert len(set(chain(*ticks))) == 75
        assert sorted(chain(*tickets)) == list(range(1, 121))
        assert [process.log for process in processes if "Ticket server" in process.log] == []

        sites[0].snowflake(LEASE_TIMEOUT=1)
        alone = sites[0].process()
        before = alone(next_id)
        for node in nodes[1:]:
            node.process.send_signal(signal.SIGSTOP)
        try:
            wait_for(lambda: "cut off" in (alone(lambda: status().last_error) or ""))
            wait_for(lambda: not alone(lambda: status().ready))
            alone(seconds_until_refused, next_id)
            alone(seconds_until_refused, lambda: next_ticket("t"))
        finally:
            for node in nodes[1:]:
                node.process.send_signal(signal.SIGCONT)
        wait_for(lambda: alone(lambda: status().ready), 90)
        assert alone(next_id) > before
        alone.finish()

        wait_for(lambda: all(node.answers() for node in nodes), 90)
        sites[0].snowflake(LEASE_TIMEOUT=30)
        issuing = [process for site in sites[:2] for process in writers.start(site, 1)]
        nodes[2].crash()
        assert [process(next_ticket, "t") for process in issuing] == [121, 122]
        writers.await_progress(issuing)
        assert writers.finish(issuing) < 0.05  # No node was taken for another database.
