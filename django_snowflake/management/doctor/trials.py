"""Doing what the project's own processes do, to see whether it works."""

import os
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

from django import db

from ... import conf, runtime
from ...core.errors import SnowflakeError
from ...issuing.db.connections import only_in_memory
from ...issuing.sources.state_file import StateFile
from ...tickets.server import Server
from ...tickets.stored import fields_by_sequence
from ...tickets.table import TicketDatabase
from . import functions


class Trial(NamedTuple):
    name: str
    database: str | None
    run: Callable[[], None]  # It raises if the part does not work.


def trials(config: conf.Config, down: Collection[str]) -> Iterator[Trial]:
    """One for each part that the project uses. The databases that are `down` are not asked."""
    if config.worker_id is not None:
        yield Trial(f"worker ID {config.worker_id}", None, partial(_use_state_file, config))
    elif config.layout.worker_bits:
        yield Trial("a lease", config.lease_database, _issue_an_id)
    if _uses_tickets(config, down):
        for alias in config.ticket_servers:
            yield Trial(f"ticket server {alias}", alias, Server(alias, config).check_can_grant)
    for alias in dict.fromkeys(config.shards):
        yield Trial(f"the shards in {alias}", alias, partial(_use_shards, alias))
    for alias in db.connections:
        if alias not in down and _uses_functions(config, alias):
            yield Trial(
                f"the ID functions in {alias}", alias, partial(functions.check, config, alias)
            )


def _issue_an_id() -> None:
    was_idle = runtime.status().mode == "idle"
    try:
        runtime.next_id()
    finally:
        if was_idle:
            runtime.release()


def _use_state_file(config: conf.Config) -> None:
    file = StateFile(config.state_file)
    if os.path.exists(file.path):  # noqa: PTH110 - Path's own raises for a forbidden folder.
        _issue_an_id()
        return
    # The file is not created here, because it would belong to whoever ran the doctor.
    folder = next(filter(os.path.exists, file.path.parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise file.unusable(OSError(f"nothing can be created in {folder}"))


def _uses_tickets(config: conf.Config, down: Collection[str]) -> bool:
    if only_in_memory():
        return False
    if fields_by_sequence() or config.ticket_servers != (config.lease_database,):
        return True
    # No field or setting gives away a call of next_ticket(), but its table does.
    database = TicketDatabase(config.lease_database, config.lease_timeout)
    if database.why_unfit or database.alias in down:
        return False
    try:
        with database.table() as table:
            return table.exists()
    except SnowflakeError:
        return True  # The trial reports it.


def _use_shards(alias: str) -> None:
    from ...sharding.inventory import (
        check_usable,  # Importing it would change the project's models.
    )

    check_usable(alias)


def _uses_functions(config: conf.Config, alias: str) -> bool:
    if db.connections[alias].vendor != "postgresql":
        return False
    try:
        return bool(functions.needed(alias) or functions.installed(config, alias))
    except db.Error:
        return True  # The trial reports it.
