"""Having a caller do the work of a background thread, on the caller's own connection."""

import time
from collections.abc import Callable

from django import db

from ..core.errors import SnowflakeError
from .connections import Database, on_event_loop

REST_FACTOR = 10  # After a failure, no caller tries again for this many times as long as it took.
RETRY_TIMEOUT = 0.25  # Those who then try may be requests that need no ID, so they wait little.


class Lender:
    def __init__(self, database: Database, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._database, self._monotonic = database, monotonic
        self._resting_until = float("-inf")
        self._error = ""

    def run(self, work: Callable[[Database], object], *, may_connect: bool) -> bool:
        """Call `work` with the database as the caller lends it. Return False if that fails."""
        began = self._monotonic()
        if began < self._resting_until:
            return False
        try:
            timeout = RETRY_TIMEOUT if self._error else None
            with self._database.lent(may_connect=may_connect, timeout=timeout) as lent:
                if lent is None:
                    return False
                work(lent)
        except SnowflakeError as error:  # It is reported to whoever then gets no ID.
            ended = self._monotonic()
            self._resting_until = ended + REST_FACTOR * (ended - began)
            self._error = str(error)
            return False
        self._error = ""
        return True

    def explain(self, function: str) -> str:
        """Say why the caller's own connection could not stand in for a private one."""
        if in_transaction():
            return (
                " This call is inside a transaction, so it needs a second connection, which the "
                f"database or its pooler may not have to spare. Call {function} before the "
                "transaction begins, or allow more connections."
            )
        if on_event_loop():
            return f" On an event loop, call {function} through sync_to_async()."
        return self._error and f" This thread's Django connection failed too: {self._error}"


def in_transaction() -> bool:
    connections = db.connections.all(initialized_only=True)
    return any(each.connection is not None and not each.autocommit for each in connections)
