"""The source of blocks for a fixed WORKER_ID, which all the processes of a host may share."""

import os
import threading
from pathlib import Path

from ..core.clock import Clock, Host
from ..core.errors import WorkerUnavailable
from ..core.generator import Block, Cutter, NotYet
from ..core.layout import Layout
from .state_file import Busy, State, StateFile, boot_id

CEILING_LEAD_MS = 10_000  # The file is synced about this often, and a reboot skips this at most.
SMALLEST_BLOCK = 8


class FixedSource:
    def __init__(
        self,
        layout: Layout,
        worker_id: int,
        folder: Path,
        timeout: float,
        host: Host = Host(),  # noqa: B008 - It is immutable.
    ) -> None:
        self.worker_id = worker_id
        self._file = StateFile(folder, worker_id)
        self._timeout = timeout
        self._host = host
        self._cutter = Cutter(layout)
        self._layout = layout._fingerprint.encode()
        self._clock = Clock(host.monotonic(), 0)
        self._size = SMALLEST_BLOCK
        self._written: State | None = None
        self._synced_ceiling = 0
        self._claiming: set[int] = set()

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
                self._file.create(State(0, 0, 0, boot_id(), self._layout))
            return self._file.use(self._claim, last, wanted)
        except Busy:
            raise self._file.busy(self._timeout) from None
        except OSError as error:
            raise self._file.unusable(error) from error
        finally:
            self._claiming.discard(thread)

    def _claim(self, descriptor: int, last: Block, wanted: int) -> Block:
        """Move the counter in the locked file past a new block."""
        cutter = self._cutter
        tick, sequence, ceiling, boot, layout = state = self._file.read(descriptor)
        if layout != self._layout:
            raise self._file.other_layout(layout, cutter.layout)
        if self._written and state[:2] < self._written[:2]:
            raise OSError("it has been replaced by an older one")
        if self._written is None and boot != boot_id():
            tick, sequence = ceiling, 0

        # The host's time, unless that is behind the counter: then the monotonic clock leads on.
        monotonic, wall = self._host.monotonic(), self._host.wall() * 1000
        now = max(self._clock.at(monotonic), wall, tick)
        self._clock = Clock(monotonic, now, now - wall)
        start = cutter.tick_start(now)
        if start > tick:
            ran_out = sequence >= cutter.capacity and start == tick + cutter.tick_ms
            sequence = 0 if ran_out else cutter.first_sequence()
        elif sequence >= cutter.capacity:
            raise NotYet((start + cutter.tick_ms - now) / 1000)

        used_up = next(last.counter) >= last.limit
        size = self._size * 2 if used_up else self._size // 2
        self._size = size = max(SMALLEST_BLOCK, min(size, cutter.capacity // 2))
        stop = min(sequence + max(size, wanted), cutter.capacity)
        deadline = monotonic + (start + cutter.tick_ms - now) / 1000
        block = cutter.cut(self, start, self.worker_id, sequence, stop, deadline)

        if start >= ceiling:
            ceiling = cutter.tick_start(start + CEILING_LEAD_MS) + cutter.tick_ms
        state = State(start, stop, ceiling, boot_id(), layout)
        self._file.write(descriptor, state)
        if start >= self._synced_ceiling:  # Whoever raised it may have died before syncing.
            os.fsync(descriptor)
            self._synced_ceiling = ceiling
        self._written = state
        return block

    def is_ready(self) -> bool:
        return self._written is not None

    def close(self, last: Block, *, release: bool) -> None:
        pass
