"""Skipping the numbers that a ticket server may have given out and forgotten."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from ..conf import Config
from ..core.text import MAX_ID
from ..issuing.db.identity import Identity
from .table import ORIGIN, SKIPPING, Row, SkipNeeded, TicketTable, changed_sequences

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
            identity, now, rows = table.identity(), int(table.session.now()), table.rows()
        claim, changed = rows.get(SKIPPING), changed_sequences(identity, rows)
        if claim and now < claim.high_water <= now + 2 * claim_ms:
            time.sleep(0.01)
        # Each claim leaves a new number behind, so only a process with fresh rows can win one.
        elif changed and table.swap(claim, mine := Row(SKIPPING, now + claim_ms)):
            count = _numbers_to_skip(config, rows, changed)
            distance = count * max(1, table.own_header().place.count)
            _skip_to(table, identity, {name: rows[name].high_water + distance for name in changed})
            table.swap(mine, Row(SKIPPING, now))
            logger.warning(
                "Ticket server %r may have lost writes, and skipped %d numbers. If a backup from "
                "before an earlier skip was restored, that is too few: run `manage.py "
                "snowflake_ticket sync SEQUENCE --above N`.",
                table.alias,
                count,
            )


def _numbers_to_skip(
    config: Config, rows: Mapping[str, Row], changed: Mapping[str, set[str]]
) -> int:
    only_restarted = all(changes == {"started"} for changes in changed.values())
    if only_restarted and RESTART_BUDGET <= rows[ORIGIN].high_water < 2**31:
        return min(config.ticket_skip, max(SMALL_SKIP, config.ticket_block))
    return config.ticket_skip


def _skip_to(table: TicketTable, identity: Identity, targets: Mapping[str, int]) -> None:
    """Take sequences past their targets, and record the server as the one that holds them."""
    rows = table.rows()
    # The record is written last, so that a skip which is cut short is done again.
    for name in sorted(targets, key=lambda name: name == ORIGIN):
        before = Identity(rows[name].note if name in rows else "")
        # A role that cannot read the timeline leaves it on record for those that can.
        keeps_note = before.has_timeline and not identity.changes_since(before)
        table.advance(name, min(targets[name], MAX_ID), None if keeps_note else identity.text)
    table.record_marks(identity, rows)
