"""The source of blocks for a fixed WORKER_ID, which all the processes of a host may share."""

import threading
from contextlib import suppress
from pathlib import Path

from ..core.clock import Clock, Host
from ..core.errors import WorkerUnavailable
from ..core.generator import Block, NotYet, Source, tick_block
from ..core.layout import Layout, bits_of
from .state_file import State, StateFile, boot_id, sync

CEILING_LEAD_MS = 10_000  # The file is synced about this often, and a reboot skips this at most.
SMALLEST_BLOCK = 8
LONGEST_LOCK_SECONDS = 0.25  # A process that is running holds the lock for much less.


class FixedSource(Source):
    mode = "fixed"

    def __init__(
        self,
        layout: Layout,
        worker_id: int,
        path: Path,
        timeout: float,
        host: Host = Host(),  # noqa: B008 - It is immutable.
    ) -> None:
        self.worker_id: int = worker_id
        self._file = StateFile(path, timeout)
        self._host = host
        self._bits = bits_of(layout)
        self._layout = layout
        self._fingerprint = self._bits.fingerprint.encode()
        self._clock = Clock(host.monotonic(), 0)
        self._size = SMALLEST_BLOCK
        self._written: State | None = None
        self._synced_ceiling = 0
        self._claiming: set[int] = set()
        self._has_failed = False

    def next_block(self, last: Block, wanted: int) -> Block:
        thread = threading.get_ident()
        if thread in self._claiming:
            raise WorkerUnavailable(
                "A signal handler asked for an ID while the code that it interrupted had the "
                "state file locked. Have the handler set a flag, and do the work outside it."
            )
        try:
            self._claiming.add(thread)
            if self._written is None:
                self._file.create(State(0, 0, 0, boot_id(), self._fingerprint))
            return self._file.use(self._claim, last, wanted)
        except OSError as error:
            self._has_failed = True
            raise self._file.unusable(error) from error
        except WorkerUnavailable:
            self._has_failed = True
            raise
        finally:
            self._claiming.discard(thread)

    def _claim(self, descriptor: int, last: Block, wanted: int) -> Block:
        """Move the counter in the locked file past a new block."""
        bits = self._bits
        state, written = self._file.read(descriptor), self._written
        tick, sequence, ceiling = state.tick, state.sequence, state.ceiling
        if state.layout != self._fingerprint:
            raise self._file.other_layout(state.layout, self._layout)
        if written is None:
            if state.boot != boot_id():
                tick, sequence = ceiling, 0
        elif tick < written.tick or (tick == written.tick and sequence < written.sequence):
            raise OSError("it has been replaced by an older one")

        # Use the host's time. If that has stepped back, go on by the monotonic clock instead.
        monotonic, wall = self._host.monotonic(), self._host.wall() * 1000
        now = max(self._clock.at(monotonic), wall, tick)
        self._clock = Clock(monotonic, now, now - wall)
        start = bits.tick_start(now)
        first: int | None = sequence
        if start > tick:
            ran_out = sequence >= bits.capacity and start == tick + bits.tick_ms
            first = 0 if ran_out else None
        elif sequence >= bits.capacity:
            raise NotYet((start + bits.tick_ms - now) / 1000)

        used_up = next(last.counter) >= last.limit
        size = self._size * 2 if used_up else self._size // 2
        self._size = size = max(SMALLEST_BLOCK, min(size, bits.capacity // 2))
        deadline = monotonic + (start + bits.tick_ms - now) / 1000
        block, stop = tick_block(
            self, bits, start, self.worker_id, first, max(size, wanted), deadline
        )

        if start >= ceiling:
            ceiling = bits.tick_start(start + CEILING_LEAD_MS) + bits.tick_ms
        state = State(start, stop, ceiling, boot_id(), self._fingerprint)
        self._file.write(descriptor, state)
        # Another process may have raised the ceiling and died before syncing, so each one syncs.
        if start >= self._synced_ceiling:
            sync(descriptor)
            self._synced_ceiling = ceiling
        self._written = state
        return block

    def is_ready(self) -> bool:
        return self._written is not None

    def is_failing(self) -> bool:
        """Return True if the file is locked or unusable. At worst this wastes a few IDs."""
        if self._has_failed:
            self._has_failed = False
            with suppress(NotYet, WorkerUnavailable):
                self.next_block(Block.empty(self), 1)
        try:
            if self._file.path.exists():
                StateFile(self._file.path, LONGEST_LOCK_SECONDS).use_when_free(self._file.read)
        except (WorkerUnavailable, OSError):
            return True
        return self._has_failed
