"""The generator: a chain of blocks, each a run of IDs that a source has guaranteed to be unused.

No ID comes out twice, because a block's counter yields each number once, a block has only one
successor, and a source builds that successor from IDs that nobody has been given.

Both "once" and "only one" rest on single C calls, next() of an itertools.count and
dict.setdefault(). So there is no lock to inherit in a fork, or for a signal handler to wait on.
"""

from __future__ import annotations

import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from copy import copy
from itertools import count, islice
from typing import Literal, TypeVar

from .bits import Bits
from .clock import MONOTONIC
from .errors import WorkerUnavailable
from .forks import PerProcess
from .rounding import Rounding

T = TypeVar("T")
G = TypeVar("G", bound="Generator")
Mode = Literal["idle", "leased", "borrowing", "fixed", "memory"]


class NotYet(Exception):
    """A source has no block at the moment. Ask again in `seconds`.

    `problem` is what to report once `patience` seconds have passed like this. Without one, the
    wait is short and sure to end, as when the present tick is used up.
    """

    def __init__(self, seconds: float, problem: str = "", patience: float = 0.0) -> None:
        self.seconds = seconds
        self.problem = problem
        self.patience = patience


class Source:
    """Where the generator gets its blocks from. The defaults suit a source that starts nothing."""

    mode: Mode = "memory"
    worker_id: int | None = None

    def next_block(self, last: Block, wanted: int) -> Block:
        """Propose a successor to `last`, or raise NotYet.

        It must not overlap `last`, unless it shares its counter, or anything before it. Proposals
        for the same `last` may overlap each other, since only one of them is ever used.
        """
        raise NotImplementedError

    def prepare(self, last: Block, *, may_write: bool) -> Block | None:
        """Do now what the next IDs would have to wait for. It may propose a successor to `last`."""
        return None

    def is_ready(self) -> bool:
        """Return True if a block is available without starting a lease or opening a file."""
        return True

    def is_failing(self) -> bool:
        """Return True if a caller is known to get no ID at the moment."""
        return False

    def seconds_left(self) -> float | None:
        """Return how much longer the source can issue IDs without its database, if it has one."""
        return None

    def close(self, last: Block, *, release: bool) -> None:
        """Stop, as no block will follow `last`. With `release`, give back what was not used."""


class Block:
    """Serves `counter` below `limit` until the monotonic `deadline`, except for round numbers.

    `until` is the end of its tick in Unix ms, and `source` is asked for its successor.
    """

    __slots__ = (
        "counter",
        "deadline",
        "fast_limit",
        "limit",
        "round_first",
        "rounding",
        "source",
        "successor",
        "until",
    )

    def __init__(
        self, source: Source, counter: Iterator[int], limit: int, deadline: float, until: int
    ) -> None:
        self.source = source
        self.counter = counter
        self.limit = limit
        self.deadline = deadline
        self.until = until
        self.successor: dict[int, Block] = {}
        self.rounding: Rounding | None = None
        self.round_first = 0  # The one round number that it serves, if it begins with one.
        self.fast_limit = limit  # Whatever the counter gives next is an ID, if it is below this.

    @classmethod
    def empty(cls, source: Source, until: int = 0) -> Block:
        """Make a block without IDs, which passes the chain to another source."""
        return cls(source, count(), 0, float("-inf"), until)

    def prolonged(self, deadline: float) -> Block:
        """Make a successor that serves the rest of this block, from the very same counter."""
        block = copy(self)
        block.deadline, block.successor = deadline, {}
        return block

    def admits(self, number: int) -> bool:
        """Return True if a number that the counter has just given can be issued."""
        if self.rounding is None:
            return True
        if number <= self.round_first + self.rounding.reach:
            return number == self.round_first
        next_round = self.rounding.next_round(number)
        self.fast_limit = next_round if next_round < self.limit else self.limit
        return number != next_round


def tick_block(
    source: Source,
    bits: Bits,
    start: int,
    worker_id: int,
    first: int | None,
    size: int,
    deadline: float,
) -> tuple[Block, int]:
    """Make a block of about `size` of a tick's numbers. Return it, and the next free sequence.

    It begins at the sequence number `first`. None stands for a random start, in a tick of which no
    ID has been issued.
    """
    base, step = bits.lowest_id(start) | worker_id << bits.worker_shift, bits.sequence_step
    sequence = bits.first_sequence() if first is None else first
    number, rounding = base + sequence * step, bits.rounding_at(base)
    block = Block(source, count(number, step), 0, deadline, start + bits.tick_ms)
    usable = bits.capacity
    if rounding:
        block.rounding, usable = rounding, usable - rounding.tail
        is_round = not (number % rounding.binary_step and number % rounding.decimal_step)
        if is_round and first is None and number % rounding.far_step:
            block.round_first, size = number, size + rounding.reach
    stop = min(sequence + size, usable)
    block.limit = base + stop * step
    block.fast_limit = 0 if rounding else block.limit
    return block, bits.capacity if stop == usable else stop


class Generator:
    """Takes IDs from the newest block, and extends the chain when that is spent. It never waits."""

    __slots__ = ("_monotonic", "block")

    def __init__(self, source: Source, monotonic: Callable[[], float] = MONOTONIC) -> None:
        self._monotonic = monotonic
        # A slow thread may put an older block here. That does no harm: it is used up, and its
        # successors lead to the newest one.
        self.block = Block.empty(source)

    def newest(self) -> Block:
        block = self.block
        while block.successor:
            block = block.successor[0]
        return block

    def take(self, wanted: int) -> list[int]:
        """Return from one to `wanted` ascending IDs, or raise NotYet."""
        if (block := self.block).successor:
            block = self.newest()
        spent = self._monotonic() >= block.deadline
        while True:
            if spent or (value := next(block.counter)) >= block.limit:
                spent, proposal = False, block.source.next_block(block, wanted)
                self.block = block = block.successor.setdefault(0, proposal)
            elif block.admits(value):
                break
        if wanted == 1 or value == block.round_first:
            return [value]
        # Other threads take IDs too, so some of these may be past the limit, and are dropped.
        values = [value, *islice(block.counter, min(wanted - 1, block.limit - value - 1, 4096))]
        if values[-1] >= block.limit:
            del values[bisect_left(values, block.limit) :]
        if block.rounding:
            block.rounding.remove_round(values)
        return values

    def prepare(self, *, may_write: bool) -> None:
        last = self.newest()
        while proposal := last.source.prepare(last, may_write=may_write):
            self.block = last = last.successor.setdefault(0, proposal)

    def switch(self, source: Source, *, release: bool) -> None:
        """Take all further blocks from `source`, and close the one before it."""
        while True:
            last = self.newest()
            last.deadline = float("-inf")
            gap = Block.empty(source, last.until)
            if last.successor.setdefault(0, gap) is gap:
                break
        self.block = gap
        last.source.close(last, release=release)


def fast_path(process: PerProcess[G], otherwise: Callable[[], T]) -> Callable[[], int | T]:
    """Build the function that serves nearly every ID. It is a closure because that is fastest."""
    flag, monotonic = process.flag, MONOTONIC

    def next_id() -> int | T:
        if flag[0]:
            block = process.value.block
            if monotonic() < block.deadline:
                # The limit is read first, since another thread may raise it past a round number.
                if block.fast_limit > (value := next(block.counter)):
                    return value
                if (value := next(block.counter)) < block.limit and block.admits(value):
                    return value
            # If otherwise() raises, its traceback must not hold this block, which leads to every
            # later one and would keep them all in memory.
            del block
        return otherwise()

    return next_id


def retry_until_ready(attempt: Callable[[], T]) -> T:
    """Repeat `attempt` while it raises NotYet, for as long as the source's patience lasts."""
    give_up = float("inf")
    while True:
        try:
            return attempt()
        except NotYet as wait:
            seconds, problem, patience = wait.seconds, wait.problem, wait.patience
        # The wait is outside the except clause, because the exception's traceback holds a block.
        if problem:
            now = time.monotonic()
            give_up = min(give_up, now + patience)
            if now >= give_up:
                raise WorkerUnavailable(problem)
            seconds = min(seconds, give_up - now)
        time.sleep(seconds)  # Looked up late, since gevent may have replaced it.
