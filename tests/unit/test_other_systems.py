"""What is special about macOS and Windows, simulated."""

import fcntl
import subprocess
import sys
import time

import pytest

from django_snowflake.workers import state_file
from tests.support.docs import ROOT


def test_on_macos_sleep_is_not_a_reboot(monkeypatch):
    def boot_id_after(asleep):
        monkeypatch.setattr(time, "time", lambda: 1_700_000_500 + asleep)
        monkeypatch.setattr(time, "monotonic", lambda: 500)
        monkeypatch.setattr(time, "clock_gettime", lambda clock: 500 + asleep)
        return state_file.boot_id()

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(state_file, "_linux_boot_id", lambda: b"")
    assert boot_id_after(0) == boot_id_after(3600)


def test_on_macos_a_sync_reaches_the_drive(monkeypatch, tmp_path):
    requests = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, request: requests.append(request))
    state_file.StateFile(tmp_path / "state").create(state_file.State(0, 0, 0, b"", b""))
    assert requests == [51, 51]  # For the file, and for its folder.


@pytest.mark.slow
def test_a_coarse_monotonic_clock_does_not_coarsen_ids(tmp_path):
    script = ROOT / "tests/scripts/coarse_monotonic_clock.py"
    assert int(subprocess.check_output([sys.executable, script, tmp_path])) == 50
