import numpy as np
import pytest

from . import chaos


@pytest.mark.parametrize("blind", [False, True])
def test_a_short_run(tmp_path, blind):
    figures = chaos.run(
        tmp_path, faults=40, ids=2_000_000, seconds=300, failovers=3, blind=blind, pause=0.01
    )
    assert figures["faults"].keys() >= {"kill", "stop"}
    assert figures["processes"] > chaos.WORKER_IDS
    assert 0 < figures["borrowed"] < figures["ids"]
    assert 0 < figures["lent"] < figures["ids"]
    assert (figures["duplicates"], figures["shared ticks"], figures["out of order"]) == (0, 0, 0)


def test_the_audit_finds_what_it_looks_for(tmp_path):
    np.array([4096, 8192, 8194]).tofile(tmp_path / "a.ids")
    np.array([8193, 4096]).tofile(tmp_path / "b.ids")
    figures = chaos.audit(tmp_path)
    assert (figures["duplicates"], figures["shared ticks"], figures["out of order"]) == (1, 2, 1)
