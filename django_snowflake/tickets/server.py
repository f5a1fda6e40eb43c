"""A ticket server's position in the list, and how it skips ahead after a failover.

The roster, a row in the lease database, names the server that took each position. Without it a
server that has been added, or has lost its table, would start from 1 unnoticed.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import TypeVar

from ..conf import Config
from ..core.errors import Refused, WorkerUnavailable
from ..core.text import MAX_ID
from ..core.threads import DaemonThread
from ..db.connections import Database
from ..workers.failover import ServerIdentity, identify
from .table import (
    FORMAT,
    ORIGIN,
    ROSTER,
    SKIPPING,
    VACANT,
    Position,
    SkipNeeded,
    TicketRow,
    TicketTable,
    changed_sequences,
)

RECONFIGURE = "stop every process and run `manage.py snowflake_ticket reconfigure`"


class ListChanged(Refused):
    """TICKET_SERVERS is not the list that its servers remember."""


class Server:
    """An entry of TICKET_SERVERS."""

    def __init__(self, alias: str, config: Config) -> None:
        self.alias = alias
        self.position = Position(config.ticket_servers.index(alias) + 1, len(config.ticket_servers))
        self._config = config
        self.database, self._roster_database = Database(alias), Database(config.lease_database)
        self.key = (alias, self.database.name)

    @contextmanager
    def open(self, database: Database | None = None) -> Iterator[TicketTable]:
        """Connect, and make sure that the server has the position which the settings give it."""
        with TicketTable.open(database or self.database) as table:
            if self._take_position(table):
                # Add the others now. The lease database may be down by the time they are needed.
                self._ask_others(Server._take_position)
            yield table

    def take(self, database: Database, name: str, size: int, above: int, granted: int) -> range:
        with self.open(database) as table:
            attempt = partial(table.take, name, self.position, size, above, granted)
            return after_any_skip(table, self._config, attempt)

    def check_can_grant(self) -> None:
        with self.open() as table:
            after_any_skip(table, self._config, table.check_can_grant)

    def _take_position(self, table: TicketTable) -> bool:
        """Return True if this call gave a new server its position."""
        is_new = False
        header = table.get_or_create_header()
        while not header.position.total:
            self._add_to_roster(table, header.token)
            table.get_or_create_origin()
            is_new = table.set_position(header, self.position)
            header = table.get_or_create_header()
        if header.position != self.position:
            raise self._changed(f"has been {header.position}")
        return is_new

    def _has_position(self, table: TicketTable) -> bool:
        header = table.header()
        return bool(header and header.position.total)

    def _add_to_roster(self, own_table: TicketTable, token: str) -> None:
        index, roster = self.position.number - 1, self._roster_database
        # A second connection could be the one that another process is about to open.
        has_roster = self.alias == roster.alias
        with nullcontext(own_table) if has_roster else TicketTable.open(roster) as table:
            table.create()
            # Another process may be adding servers right now. It writes the roster first, so
            # the roster is read again before it is called lost.
            if (
                not table.row(ROSTER)
                and any(self._ask_others(Server._has_position))
                and not table.row(ROSTER)
            ):
                raise Refused(
                    f"Other ticket servers are in use, but the lease database {table.alias!r} has "
                    f"no roster of them, so {self.alias!r} may have lost its ticket table and "
                    f"would issue numbers again. Bring the old one back, or {RECONFIGURE}."
                )
            while True:
                old = table.row(ROSTER)
                tokens = old.note.split() if old else [VACANT] * self.position.total
                if len(tokens) != self.position.total:
                    raise self._changed(f"is new to a list of {len(tokens)}")
                if tokens[index] == token:
                    return
                if token in tokens:
                    raise self._changed(f"has been server {tokens.index(token) + 1}")
                if tokens[index] != VACANT:
                    raise Refused(
                        f"The database {self.alias!r} is not the one that has been "
                        f"{self.position}, or has lost its ticket table, so it would issue numbers "
                        f"again. Bring the old one back or, if it is lost, {RECONFIGURE} with "
                        "--force."
                    )
                tokens[index] = token
                table.swap(old, TicketRow(ROSTER, FORMAT, " ".join(tokens)))

    def _ask_others(self, question: Callable[[Server, TicketTable], bool]) -> list[bool]:
        """Return the answers that come soon. A server that is down must not stop a first use."""
        answers: list[bool] = []

        def ask(other: Server) -> None:
            with suppress(WorkerUnavailable), TicketTable.open(other.database) as table:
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
            f"{self.position}, whose numbers could repeat earlier ones. Restore the list, or "
            f"{RECONFIGURE}."
        )


T = TypeVar("T")

logger = logging.getLogger("django_snowflake")

# Where a restart cannot be told from a failover, a server that restarts whenever it wakes would
# use up a 32-bit column in about 2,000 skips. So once its skips add up to RESTART_BUDGET, a restart
# skips only SMALL_SKIP.
RESTART_BUDGET = 2**31 // 8
SMALL_SKIP = 10_000


def after_any_skip(table: TicketTable, config: Config, attempt: Callable[[], T]) -> T:
    """Call `attempt`. If the server may have lost writes, first skip ahead on it."""
    claim_ms = int(config.lease_timeout * 1000)
    while True:
        try:
            return attempt()
        except SkipNeeded:
            # The rows are read last, so a skip that is half done is seen with its claim.
            identity, now, rows = identify(table), int(table.session.now()), table.select()
        claim, changed = rows.get(SKIPPING), changed_sequences(identity, rows)
        mine = TicketRow(SKIPPING, now + claim_ms)
        if claim and now < claim.number <= now + 2 * claim_ms:
            time.sleep(0.01)
        # Each claim leaves a new number behind, so only a process with fresh rows can win one.
        elif changed and table.swap(claim, mine):
            count = _numbers_to_skip(config, rows, changed)
            distance = count * max(1, table.get_or_create_header().position.total)
            _skip_to(table, identity, {name: rows[name].number + distance for name in changed})
            table.swap(mine, TicketRow(SKIPPING, now))
            logger.warning(
                "Ticket server %r may have lost writes, and skipped %d numbers. If a backup from "
                "before an earlier skip was restored, that is too few: run `manage.py "
                "snowflake_ticket sync SEQUENCE --above N`.",
                table.alias,
                count,
            )


def _numbers_to_skip(
    config: Config, rows: Mapping[str, TicketRow], changed: Mapping[str, set[str]]
) -> int:
    only_restarted = all(changes == {"started"} for changes in changed.values())
    if only_restarted and RESTART_BUDGET <= rows[ORIGIN].number < 2**31:
        return min(config.ticket_skip, max(SMALL_SKIP, config.ticket_block))
    return config.ticket_skip


def _skip_to(table: TicketTable, identity: ServerIdentity, targets: Mapping[str, int]) -> None:
    """Take sequences past their targets, and record the server as the one that holds them."""
    rows = table.select()
    # The record is written last, so that a skip which is cut short is done again.
    for name in sorted(targets, key=lambda name: name == ORIGIN):
        before = ServerIdentity.from_stored(rows[name].note if name in rows else "", {})
        # A role that cannot read the timeline leaves it on record for those that can.
        keeps_note = before.has_timeline and not identity.changes_since(before)
        table.advance(name, min(targets[name], MAX_ID), None if keeps_note else identity.text)
    table.record_numbers(identity, rows)
