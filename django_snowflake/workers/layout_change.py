"""Moving a lease table or a state file to the layout in the settings, with writers stopped."""

import time
from dataclasses import dataclass

from .. import conf
from ..core.errors import Refused
from ..core.layout import Layout, bits_of, from_fingerprint
from .borrowing import MAX_AGE_MS
from .pool import Pool, open_pool
from .state_file import State, StateFile, boot_id, sync
from .table import CHANGING, NOBODY, RESERVED


@dataclass(frozen=True, slots=True)
class Change:
    old: Layout
    new: Layout
    ids_go_down: bool  # If so, new IDs sort before existing ones and may come to equal them.


def plan(config: conf.Config) -> Change | None:
    """Return what would change, if anything. Raise Refused while a lease is live."""
    if config.worker_id is None:
        with open_pool(config) as pool:
            header = pool.table.header()
            if header is None:
                return None
            recorded, now = header.note, pool.now()
            if recorded != config.bits.fingerprint:
                _refuse_if_live(pool)
    else:
        file = StateFile(config.state_file)
        if not file.path.exists():
            return None
        state = file.use_when_free(file.read)
        recorded, now = state.layout.decode(), max(state.tick, int(time.time() * 1000))
    if recorded == config.bits.fingerprint:
        return None
    old = from_fingerprint(recorded.removeprefix(CHANGING))
    highest = old.max_id(min(now, bits_of(old).end - 1))
    return Change(old, config.layout, config.layout.max_id(now) < highest)


def apply(config: conf.Config) -> None:
    if config.worker_id is None:
        with open_pool(config) as pool:
            _change_table(pool)
        return
    file = StateFile(config.state_file)

    def change_file(descriptor: int) -> None:
        old = file.read(descriptor)
        after = old.ceiling if old.boot != boot_id() else old.tick
        after += from_fingerprint(old.layout.decode()).tick_ms
        tick = config.bits.tick_start(after) + config.layout.tick_ms
        file.write(descriptor, State(tick, 0, tick, boot_id(), config.bits.fingerprint.encode()))
        sync(descriptor)

    file.use_when_free(change_file)


def _change_table(pool: Pool) -> None:
    table = pool.table
    header = table.header()
    if header is None:
        return
    # The header is changed first. A process reads it again after taking its row, so either it sees
    # the change and issues nothing, or its row is found below. After a crash, no process can get
    # a lease until the command is run again.
    old = header.note.removeprefix(CHANGING)
    changing = header._replace(note=CHANGING + old)
    if not table.swap(header, changing):
        raise Refused("The layout is being changed by another command. Run this one again.")
    try:
        _refuse_if_live(pool)
        for row in table.rows().values():
            # An expired holder may only be paused, and would renew if it kept its token.
            # So may a borrower, which would go on if the row kept its note.
            is_held = row.token != RESERVED and (row.token or row.note)
            if is_held and not table.swap(row, row._replace(token=NOBODY, note="")):
                raise Refused(f"Worker ID {row.worker_id} is in use. Stop every process first.")
        _refuse_if_live(pool)
    except Refused:
        table.swap(changing, header._replace(note=old))
        raise
    table.swap(changing, header._replace(note=pool.config.bits.fingerprint))


def _refuse_if_live(pool: Pool) -> None:
    now, rows = pool.now(), pool.table.rows(shards=True)
    if functions := [row.note for row in rows.values() if row.belongs_to_sql_function]:
        raise Refused(
            f"The {functions[0]} would go on issuing IDs of the old layout. First reverse every "
            "migration that creates an ID function."
        )
    live = [
        id_
        for id_, row in rows.items()
        if row.reserved_until + (MAX_AGE_MS if row.state(now) == "shared" else 0) > now
    ]
    if live:
        raise Refused(
            f"The leases on the worker IDs {sorted(live)} are live. Stop every process, and wait "
            "until `manage.py snowflake_lease` lists none as active or draining."
        )


def require_recorded_layout(config: conf.Config) -> None:
    """Raise OtherLayout if IDs have been issued in a layout other than that of the settings."""
    if config.worker_id is None:
        with open_pool(config) as pool:
            pool.table.check_layout(config.layout)
        return
    file = StateFile(config.state_file)
    recorded = file.use_when_free(file.read).layout
    if recorded != config.bits.fingerprint.encode():
        raise file.other_layout(recorded, config.layout)
