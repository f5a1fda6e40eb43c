import os
from contextlib import suppress
from datetime import timedelta

import pytest

from django_snowflake import Layout, LayoutExhausted, WorkerUnavailable, decode
from django_snowflake.core.clock import Host
from django_snowflake.core.generator import Generator, NotYet, retry_until_ready
from django_snowflake.workers import fixed_source as from_state_file
from django_snowflake.workers.state_file import StateFile


class Machine:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "worker-7.state"
        self.uptime, self.booted_at = 100.0, 1_700_000_000.0

    def process(self, layout=Layout()):  # noqa: B008
        host = Host(lambda: self.uptime, lambda: self.booted_at + self.uptime)
        return Generator(
            from_state_file.FixedSource(layout, 7, self.file, 0.1, host), host.monotonic
        )

    def issue(self, process, milliseconds):
        """Every ID of each millisecond."""
        ids = []
        for _ in range(milliseconds):
            self.uptime += 0.001
            with suppress(NotYet):
                while True:
                    ids += process.take(5000)
        return ids


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize("back", [0.002, 0.4, 3600])
@pytest.mark.parametrize("restart", [False, True])
def test_a_clock_stepped_back_neither_stalls_nor_repeats(machine, back, restart):
    process = machine.process()
    before = machine.issue(process, 5)
    machine.booted_at -= back
    after = machine.issue(machine.process() if restart else process, 20)
    assert before + after == sorted(set(before + after))
    assert len(after) > 17 * 3800


def test_time_returns_to_the_hosts_once_that_has_caught_up(machine):
    process = machine.process()
    process.take(1)
    machine.booted_at -= 1
    for _ in range(30):
        machine.uptime += 1
        (last,) = process.take(1)
    assert decode(last).created_at.timestamp() == pytest.approx(
        machine.booted_at + machine.uptime, abs=0.002
    )


def test_power_loss_with_the_clock_set_back(machine, monkeypatch):
    on_disk, fsync = [], os.fsync

    def recording_fsync(descriptor):
        fsync(descriptor)
        on_disk.append(machine.file.read_bytes() if machine.file.exists() else None)

    monkeypatch.setattr(os, "fsync", recording_fsync)
    process, before = machine.process(), []
    for _ in range(9):
        before += machine.issue(process, 2)
        machine.uptime += 3
    assert 3 <= len(on_disk) <= 6
    assert on_disk[-1] != machine.file.read_bytes()

    machine.file.write_bytes(on_disk[-1])
    machine.uptime = 100.0
    monkeypatch.setattr(from_state_file, "boot_id", lambda: b"another boot")
    assert machine.process().take(1)[0] > before[-1]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:50],
        lambda data: bytes(len(data)),
        lambda data: data + b"\n",
        lambda data: data[:13] + bytes([data[13] ^ 1]) + data[14:],
    ],
)
def test_a_damaged_file_is_refused_and_kept(machine, damage):
    machine.process().take(1)
    machine.file.write_bytes(damaged := damage(machine.file.read_bytes()))
    with pytest.raises(WorkerUnavailable, match=r"worker-7.state is damaged.*delete the file"):
        machine.process().take(1)
    assert machine.file.read_bytes() == damaged


def test_a_file_deleted_or_replaced_under_a_running_process(machine):
    process = machine.process()
    process.take(1)
    old = machine.file.read_bytes()
    machine.issue(process, 2)
    machine.file.unlink()
    with pytest.raises(WorkerUnavailable, match="No such file"):
        machine.issue(process, 1)
    machine.file.write_bytes(old)
    with pytest.raises(WorkerUnavailable, match="replaced by an older one"):
        machine.issue(process, 1)


def test_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WorkerUnavailable, match=r"cannot be used.*STATE_DIR"):
        Machine(tmp_path / "file" / "state").process().take(1)


def test_a_file_that_stays_locked(machine):
    machine.process().take(1)
    with pytest.raises(WorkerUnavailable, match="stayed locked"):
        StateFile(machine.file).use(
            lambda descriptor: retry_until_ready(lambda: machine.process().take(1))
        )


def test_another_layout_is_refused(machine):
    machine.process().take(1)
    with pytest.raises(WorkerUnavailable, match="snowflake change-layout"):
        machine.process(Layout.preset("tsid")).take(1)


def test_the_last_tick_works_and_the_next_raises(machine):
    end = Layout().ends_at
    machine.booted_at = (end - timedelta(microseconds=1500)).timestamp() - machine.uptime
    process = machine.process()
    assert decode(machine.issue(process, 1)[-1]).created_at == end - timedelta(milliseconds=1)
    with pytest.raises(LayoutExhausted):
        machine.issue(process, 1)


@pytest.mark.parametrize("name", ["sonyflake", "js53"])
def test_layouts_with_longer_ticks_and_another_order(machine, name):
    machine.booted_at = 1_750_000_000
    ids = machine.issue(machine.process(Layout.preset(name)), 30)
    assert ids == sorted(set(ids))
    assert {decode(id_, name).worker_id for id_ in ids} == {7}
    assert 700 < len(ids) <= 4 * 256
