"""The numbers that this process holds for a sequence, and the threads that fetch more.

As in the generator, a number is taken by next() of an itertools.count, and there is no lock. A
race between threads can at worst fetch a block too many.
"""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count, islice

from ..conf import Config
from ..core.errors import NoSpareConnection, Unreachable, WorkerUnavailable
from ..core.forks import PerProcess
from ..core.threads import DaemonThread
from ..db.connections import Database
from ..db.lending import Lender
from .server import ListChanged, Server

logger = logging.getLogger("django_snowflake")

FIRST_BLOCK = 8
# A transaction may be unable to fetch more. So a request gets at least this many, and more once the
# server is known to have no connection to spare.
REQUEST_BLOCK, SCARCE_BLOCK = 100, 1000
BLOCK_SECONDS = 4  # A block that lasts less is followed by a larger one.
REST_SECONDS = 5  # A server that failed is passed over for this long,
RETRY_SECONDS = 0.1  # or this long, if somebody is waiting and there is no other.
SLOW_SECONDS = 0.5  # After this long without an answer, the next server is asked as well.
GRACE_SECONDS = 0.25  # Once a timeout has run out, a call waits this long for a try of its own.
POLL_SECONDS = 0.0005

# This process's last number of each server and sequence. It outlasts reset() and release().
_last_granted: PerProcess[dict[tuple[object, str], int]] = PerProcess(dict)


class Fetcher:
    """Talks to one server on a thread of its own, so that a server which hangs delays no other."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.orders: dict[Supply, tuple[int, float]] = {}  # How many, and when it was asked.
        self.busy_since: float | None = None
        self.failed_at = float("-inf")
        self.failure: Exception | None = None
        self.lender = Lender(server.database)
        self.thread = DaemonThread(
            f"django_snowflake tickets {server.alias}", self._fetch, lambda: bool(self.orders)
        )

    @property
    def lacks_connection(self) -> bool:
        return isinstance(self.failure, NoSpareConnection)

    def fetch_block(self, supply: Supply, size: int, database: Database) -> None:
        granted, key = _last_granted.get(), (self.server.key, supply.name)
        numbers = self.server.take(database, supply.name, size, supply.above, granted.get(key, 0))
        granted[key] = max(numbers[-1], granted.get(key, 0))
        supply.receive(numbers)

    def _fetch(self) -> float | None:
        if not self.orders:
            return None
        supply, (size, _) = next(iter(self.orders.copy().items()))
        self.busy_since = time.monotonic()
        try:
            self.fetch_block(supply, size, self.server.database)
        except Exception as error:  # Any error is passed on to the callers that are waiting.
            news = self.failure is None
            self.failure, self.failed_at = error.with_traceback(None), time.monotonic()
        else:
            news, self.failure = self.failure is not None, None
        self.busy_since = None
        del self.orders[supply]
        supply.order(0, urgent=False)
        if news and self.failure:
            logger.warning("Ticket server %r failed. %s", self.server.alias, self.failure)
        elif news:
            logger.info("Ticket server %r is back.", self.server.alias)
        return 0


class Supply:
    def __init__(self, name: str, above: int, fetchers: Sequence[Fetcher], config: Config) -> None:
        self.name = name
        self.above = above
        self.blocks: deque[tuple[Iterator[int], int]] = deque()  # A counter and its limit.
        self._turns = tuple(fetchers)  # The one that was asked longest ago comes first.
        self._cap = config.ticket_block
        self._timeout = config.lease_timeout
        self._timed_out = False
        self._is_fed_by_requests = False  # If so, the next one fetches ahead, and not a thread.
        self._size = FIRST_BLOCK
        self._received_at = float("-inf")

    def take(self, wanted: int) -> list[int]:
        """Return from one to `wanted` numbers, waiting for them if need be."""
        began = time.monotonic()
        while not (numbers := self._in_hand(wanted)):
            # The wait starts afresh whenever a block arrives, even if other threads use it up.
            if time.monotonic() > max(began, self._received_at) + self._timeout:
                self._timed_out = True
                raise WorkerUnavailable(self._problem())
            for fetcher in self._turns:
                if isinstance(fetcher.failure, ListChanged) and fetcher.failed_at >= began:
                    raise ListChanged(*fetcher.failure.args)
            if self._fetch_on_caller(wanted):
                continue
            self.order(wanted, urgent=True)
            if self._timed_out and not self._is_worth_waiting(began) and not self.blocks:
                raise WorkerUnavailable(self._problem())
            time.sleep(POLL_SECONDS)
        return numbers

    def prepare(self) -> None:
        """Wait for a block as a request begins, unless the servers are known to be down."""
        give_up = time.monotonic() + self._timeout
        while len(self.blocks) < 2 and self._cap > 1:
            self._size = max(self._size, REQUEST_BLOCK)
            is_down = self._timed_out or all(fetcher.failure for fetcher in self._turns)
            # A second connection could be the one that another process is about to open.
            self._is_fed_by_requests = self._fetch_on_caller(1, is_request=True)
            if self._is_fed_by_requests:
                return
            self.order(0, urgent=False)
            if is_down:
                return
            self._timed_out = time.monotonic() > give_up
            time.sleep(POLL_SECONDS)

    def _fetch_on_caller(self, wanted: int, *, is_request: bool = False) -> bool:
        """Use the caller's own connection, as to a server that has none to spare for the thread."""
        for fetcher in self._turns:
            is_scarce = fetcher.lacks_connection
            size = min(max(self._size, wanted, SCARCE_BLOCK if is_scarce else 0), self._cap)
            fetch = partial(fetcher.fetch_block, self, size)
            may_lend = is_scarce or (is_request and not fetcher.failure)
            if may_lend and fetcher.lender.run(fetch, may_connect=is_scarce):
                return True
        return False

    def _is_worth_waiting(self, began: float) -> bool:
        orders = filter(None, (fetcher.orders.get(self) for fetcher in self._turns))
        fresh = any(asked_at >= began for _, asked_at in orders)
        return (fresh and time.monotonic() < began + GRACE_SECONDS) or not self._timed_out

    def _in_hand(self, wanted: int) -> list[int]:
        while True:
            try:
                counter, limit = block = self.blocks[0]
            except IndexError:
                return []
            first = next(counter)
            if first < limit:
                more = islice(counter, min(wanted - 1, limit - first, 4096))
                return [first, *(number for number in more if number < limit)]
            with suppress(ValueError):  # Another thread has removed it.
                self.blocks.remove(block)
                if len(self.blocks) == 1 and not self._is_fed_by_requests:
                    self.order(0, urgent=False)

    def receive(self, numbers: range) -> None:
        now = time.monotonic()
        self._timed_out = False
        lasted, self._received_at = now - self._received_at, now
        if lasted < BLOCK_SECONDS:
            self._size = min(self._size * 2, self._cap)
        elif lasted > 3 * BLOCK_SECONDS:
            self._size = max(self._size // 2, FIRST_BLOCK)
        # The block is stored as two halves. When the first is used up, the next block is fetched.
        halves = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
        self.blocks.extend([(count(half[0], half.step), half[-1] + 1) for half in halves if half])

    def order(self, wanted: int, *, urgent: bool) -> None:
        """See that a block is on its way, from the next server that is fit to be asked."""
        if len(self.blocks) >= (1 if urgent else 2) or (self._cap == 1 and not urgent):
            return
        now, turns = time.monotonic(), self._turns
        slow = min(SLOW_SECONDS, self._timeout / 2 / len(turns))
        for fetcher in turns:
            if order := fetcher.orders.get(self):
                fetcher.thread.start()  # It may have ended just as it was given the order.
                if now < order[1] + slow:
                    return
        # If a server says that TICKET_SERVERS has changed, no other is asked in its place.
        objecting = [fetcher for fetcher in turns if isinstance(fetcher.failure, ListChanged)]
        for rest in (REST_SECONDS, RETRY_SECONDS) if urgent else (REST_SECONDS,):
            for fetcher in objecting or turns:
                late = self in fetcher.orders or now > (fetcher.busy_since or now) + slow
                if not late and now > fetcher.failed_at + rest:
                    fetcher.orders[self] = min(max(self._size, wanted), self._cap), now
                    self._turns = (*(other for other in turns if other is not fetcher), fetcher)
                    fetcher.thread.start()
                    return

    def _problem(self) -> str:
        causes = (
            str(fetcher.failure)
            if fetcher.failure
            else f"The database {fetcher.server.alias!r} did not answer. Check that it is "
            "running and can be reached."
            for fetcher in self._turns
        )
        silent = (f for f in self._turns if not f.failure or isinstance(f.failure, Unreachable))
        advice = next((f.lender.explain(f"next_ticket({self.name!r})") for f in silent), "")
        return (
            f"No ticket server gave numbers for {self.name!r} within LEASE_TIMEOUT "
            f"({self._timeout:g} s). {' '.join(causes)}{advice}"
        )
