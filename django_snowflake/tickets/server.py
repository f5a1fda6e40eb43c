"""How a ticket server gets its place in the list, and is held to it.

The roster, a row in the lease database, names the server that took each position. Without it a
server that has been added, or has lost its table, would start from 1 unnoticed.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from ..conf import Config
from ..core.errors import Refused, WorkerUnavailable
from ..issuing.process.thread import DaemonThread
from .failover import after_any_skip
from .table import FORMAT, ROSTER, VACANT, Place, Row, TicketDatabase, TicketTable

RECONFIGURE = "stop every process and run `manage.py snowflake_ticket reconfigure`"


class ListChanged(Refused):
    """TICKET_SERVERS is not the list that its servers remember."""


class Server:
    """An entry of TICKET_SERVERS."""

    def __init__(self, alias: str, config: Config) -> None:
        self.alias = alias
        self.place = Place(config.ticket_servers.index(alias) + 1, len(config.ticket_servers))
        self._config = config
        self._database = TicketDatabase(alias, config.lease_timeout)
        self.key = (alias, self._database.name)
        self._roster_database = TicketDatabase(config.lease_database, config.lease_timeout)

    @contextmanager
    def open(self) -> Iterator[TicketTable]:
        """Connect, and make sure that the server has the place which the settings give it."""
        with self._database.table() as table:
            if self._take_place(table):
                # Enrol the others now. The lease database may be down by the time they are needed.
                self._ask_others(Server._take_place)
            yield table

    def take(self, name: str, size: int, above: int, granted: int) -> range:
        with self.open() as table:
            attempt = partial(table.take, name, self.place, size, above, granted)
            return after_any_skip(table, self._config, attempt)

    def check_can_grant(self) -> None:
        with self.open() as table:
            after_any_skip(table, self._config, table.check_can_grant)

    def _take_place(self, table: TicketTable) -> bool:
        """Returns whether this call gave a blank server its place."""
        placed = False
        while not (header := table.own_header()).place.count:
            self._enrol(header.token)
            table.origin()
            placed = table.swap(header.row, replace(header, place=self.place).row)
        if header.place != self.place:
            raise self._changed(f"has been {header.place}")
        return placed

    def _has_place(self, table: TicketTable) -> bool:
        return bool((header := table.header()) and header.place.count)

    def _enrol(self, token: str) -> None:
        index = self.place.position - 1
        with self._roster_database.table() as table:
            table.create()
            # Another process may be enrolling servers right now. It writes the roster first, so
            # the roster is read again before it is called lost.
            if (
                not table.row(ROSTER)
                and any(self._ask_others(Server._has_place))
                and not table.row(ROSTER)
            ):
                raise Refused(
                    f"Other ticket servers are in use, but the lease database {table.alias!r} has "
                    f"no roster of them, so {self.alias!r} may have lost its ticket table and "
                    f"would issue numbers again. Bring the old one back, or {RECONFIGURE}."
                )
            while True:
                old = table.row(ROSTER)
                tokens = old.note.split() if old else [VACANT] * self.place.count
                if len(tokens) != self.place.count:
                    raise self._changed(f"is new to a list of {len(tokens)}")
                if tokens[index] == token:
                    return
                if token in tokens:
                    raise self._changed(f"has been server {tokens.index(token) + 1}")
                if tokens[index] != VACANT:
                    raise Refused(
                        f"The database {self.alias!r} is not the one that has been {self.place}, "
                        "or has lost its ticket table, so it would issue numbers again. Bring "
                        f"the old one back or, if it is lost, {RECONFIGURE} with --force."
                    )
                tokens[index] = token
                table.swap(old, Row(ROSTER, FORMAT, " ".join(tokens)))

    def _ask_others(self, question: Callable[[Server, TicketTable], bool]) -> list[bool]:
        """The answers that come soon. A server that is down must not stop a first use."""
        answers: list[bool] = []

        def ask(other: Server) -> None:
            with suppress(WorkerUnavailable), other._database.table() as table:
                answers.append(question(other, table))

        threads = [
            DaemonThread("django_snowflake roster", partial(ask, Server(alias, self._config)))
            for alias in self._config.ticket_servers
            if alias != self.alias
        ]
        deadline = time.monotonic() + self._config.lease_timeout / 4
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        return answers

    def _changed(self, past: str) -> ListChanged:
        return ListChanged(
            f'The database {self.alias!r} {past}, but SNOWFLAKE["TICKET_SERVERS"] makes it '
            f"{self.place}, whose numbers could repeat earlier ones. Restore the list, or "
            f"{RECONFIGURE}."
        )
