"""Moving a ticket server on, past the numbers that it may have given out and forgotten."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from ..conf import Config
from ..core.text import MAX_ID
from ..issuing.db.identity import Identity, Loss
from .table import FORGOTTEN, ORIGIN, SKIPPING, Forgetful, Row, TicketTable, losses

T = TypeVar("T")

logger = logging.getLogger("django_snowflake")


def moving_on(table: TicketTable, config: Config, attempt: Callable[[], T]) -> T:
    """Call `attempt`. If the server has changed, move it on first, where that needs no operator."""
    while True:
        try:
            return attempt()
        except Forgetful:
            # The rows are read last, so a skip that is half done is seen with its claim.
            identity, now, rows = table.identity(), int(table.session.now()), table.rows()
            claim, found = rows.get(SKIPPING), losses(identity, rows)
            ttl = int(config.lease_timeout * 1000)
            if claim and now < claim.high_water <= now + 2 * ttl:
                time.sleep(0.01)
                continue
            if Loss.LIKELY in found.values() and config.ticket_skip is None:
                if not identity.marks:  # On MySQL, a later OPTIMIZE TABLE would hide the restore.
                    for row in (rows[name] for name in found if rows[name].note != FORGOTTEN):
                        table.swap(row, replace(row, note=FORGOTTEN))
                raise
        # Each claim leaves a new number behind, so only a process with fresh rows can win one.
        if found and table.swap(claim, mine := Row(SKIPPING, now + ttl)):
            skip = (config.ticket_skip or 0) * max(1, table.own_header().place.count)
            move_on(table, identity, {name: rows[name].high_water + skip for name in found})
            table.swap(mine, Row(SKIPPING, now))
            _log(table.alias, config.ticket_skip)


def move_on(table: TicketTable, identity: Identity, targets: Mapping[str, int]) -> None:
    """Take sequences past their targets, and record the server as the one that holds them."""
    rows = table.rows()
    # The record is written last, so that a skip which is cut short is done again.
    for name in sorted(targets, key=lambda name: name == ORIGIN):
        before = Identity(rows[name].note if name in rows else "")
        # A role that cannot read the timeline leaves it on record for those that can.
        keeps_note = before.has_timeline and not identity.loss_since(before)
        table.advance(name, min(targets[name], MAX_ID), None if keeps_note else identity.text)
    table.record_marks(identity, rows)


def _log(alias: str, skip: int | None) -> None:
    if skip is None:
        logger.warning(
            "Ticket server %r has been restarted or its table rewritten. If that was a failover or "
            "a restore, which this server cannot tell, tickets may repeat: run `manage.py "
            'snowflake_ticket sync SEQUENCE --above N`. Set SNOWFLAKE["TICKET_SKIP"] to be safe.',
            alias,
        )
    else:
        logger.warning(
            "Ticket server %r may have lost writes, and skipped %d numbers. If a backup from "
            "before an earlier skip was restored, that is too few: run `manage.py snowflake_ticket "
            "sync SEQUENCE --above N`.",
            alias,
            skip,
        )
