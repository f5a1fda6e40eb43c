"""The file in which the processes of a host share the counter of a fixed worker ID."""

import os
import struct
import sys
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from io import FileIO
from pathlib import Path
from typing import TypeVar

from django.core.files import locks

from ..core.errors import OtherLayout, WorkerUnavailable, require_format
from ..core.generator import NotYet, retry_until_ready
from ..core.layout import Layout, bits_of

T = TypeVar("T")

FORMAT = 1
_MAGIC = b"DJSNOWFL"
# One small record, rewritten in place. It fits a disk sector, so it is never half written.
_RECORD = struct.Struct("<8sIqqq40s128s")
_SIZE = _RECORD.size + 4  # With its CRC-32.
_INTACT = 0x2144DF1C  # The CRC-32 of any data that is followed by its own.


@dataclass(slots=True)
class State:
    tick: int  # The start, in Unix ms, of the latest tick in use,
    sequence: int  # and the next free sequence number in it.
    ceiling: int  # No tick from here on is used before a higher ceiling has reached the disk.
    boot: bytes
    layout: bytes


def boot_id() -> bytes:
    """Return something that changes in a reboot, when writes that were not synced may be lost."""
    # Other systems use the time of the boot. A clock step changes that too, which only skips
    # a few ticks.
    return _linux_boot_id() or b"%d" % ((time.time() - _uptime()) // 10)


def _uptime() -> float:
    # On macOS, time.monotonic() stops while the machine sleeps, and this clock does not.
    if sys.platform == "darwin":
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    return time.monotonic()


def sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # There, fsync() leaves the data in the drive's own cache.
        import fcntl

        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


@cache
def _linux_boot_id() -> bytes:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()[:40]
    except OSError:
        return b""


class StateFile:
    def __init__(self, path: Path, timeout: float = 5) -> None:
        self.path = path
        self._timeout = timeout  # How long a caller waits for the lock.
        self._name = str(self.path)

    def create(self, state: State) -> None:
        """Create the file unless it exists. It appears whole, so an empty one is damaged."""
        if self.path.exists():
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # It is opened for reading, since it may belong to another account.
        with FileIO(os.open(f"{self._name}.lock", os.O_RDONLY | os.O_CREAT, 0o644)) as lock:
            self._while_locked(lock.fileno(), self._create, state)

    def _create(self, lock: int, state: State) -> None:
        if self.path.exists():
            return
        draft = Path(f"{self._name}.new")
        with draft.open("wb") as file:
            self.write(file.fileno(), state)
            sync(file.fileno())
        # If a group may write to the folder, its other accounts have to write to this file too.
        draft.chmod(self.path.parent.stat().st_mode & 0o664)
        draft.replace(self.path)
        if hasattr(os, "O_DIRECTORY"):
            folder = os.open(self.path.parent, os.O_RDONLY | os.O_DIRECTORY)
            try:
                sync(folder)
            finally:
                os.close(folder)

    def use(self, action: Callable[..., T], *args: object) -> T:
        """Call `action` with the descriptor of the locked file. Raise NotYet or OSError."""
        # Opened anew each time: a lock on a descriptor that was inherited excludes nobody. A
        # file object closes, and so unlocks, even if a signal handler raises at a bad moment.
        with FileIO(self._name, "r+") as file:
            return self._while_locked(file.fileno(), action, *args)

    def use_when_free(self, action: Callable[[int], T]) -> T:
        """Do as use(), but wait for the lock, and raise only WorkerUnavailable."""
        try:
            return retry_until_ready(lambda: self.use(action))
        except OSError as error:
            raise self.unusable(error) from error

    def _while_locked(self, descriptor: int, action: Callable[..., T], *args: object) -> T:
        if not locks.lock(descriptor, locks.LOCK_EX | locks.LOCK_NB):
            problem = (
                f"The state file {self.path} stayed locked for {self._timeout:g} s. Resume or end "
                "the process that is stopped holding it."
            )
            raise NotYet(0.0001, problem, self._timeout)
        try:
            return action(descriptor, *args)
        finally:
            locks.unlock(descriptor)  # Closing is not enough if a forked child shares it.

    def unusable(self, error: OSError) -> WorkerUnavailable:
        return WorkerUnavailable(
            f'The state file {self.path} cannot be used ({error}). Set SNOWFLAKE["STATE_DIR"] '
            "to a lasting local folder, let this user write to it and to that file, and restart."
        )

    def other_layout(self, recorded: bytes, wanted: Layout) -> OtherLayout:
        return OtherLayout(
            f"The state file {self.path} serves the layout {recorded.decode()!r}, but the "
            f"settings give {bits_of(wanted).fingerprint!r}, whose IDs could repeat earlier ones. "
            "Restore LAYOUT and EPOCH, give each project its own STATE_DIR, or stop every process "
            "and run `manage.py snowflake change-layout`."
        )

    def read(self, descriptor: int) -> State:
        data = os.read(descriptor, 256)
        if len(data) == _SIZE and zlib.crc32(data) == _INTACT:
            _, version, tick, sequence, ceiling, boot, layout = _RECORD.unpack_from(data)
            if version == FORMAT:
                return State(tick, sequence, ceiling, boot.rstrip(b"\0"), layout.rstrip(b"\0"))
        version = int.from_bytes(data[8:12], "little")
        if data[:8] == _MAGIC and version > FORMAT:
            require_format(f"The state file {self.path}", version, FORMAT)
        raise WorkerUnavailable(
            f"The state file {self.path} is damaged, so which IDs were issued is unknown. "
            "Stop the processes that use it, make sure that this host's clock is later "
            "than the newest ID, and delete the file."
        )

    def write(self, descriptor: int, state: State) -> None:
        record = _RECORD.pack(
            _MAGIC, FORMAT, state.tick, state.sequence, state.ceiling, state.boot, state.layout
        )
        os.lseek(descriptor, 0, os.SEEK_SET)
        if os.write(descriptor, record + zlib.crc32(record).to_bytes(4, "little")) != _SIZE:
            raise OSError("the write was cut short")
