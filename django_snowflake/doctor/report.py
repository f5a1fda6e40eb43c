"""Examining a project. The findings are data that can be printed as JSON."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple, TypeVar

from django import db
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import connections

from .. import conf, runtime
from ..core.bits import to_datetime
from ..core.errors import SnowflakeError, one_line
from ..core.layout import name_of, years_left
from ..db.connections import SESSIONS, Database, only_in_memory
from ..postgres.checks import check_functions, installed_functions, needed_functions
from ..tickets.server import Server
from ..tickets.stored import fields_by_sequence
from ..tickets.table import ORIGIN, TicketTable, recorded_ticket_server
from ..workers.failover import identify, recorded_lease_server
from ..workers.pool import count_states, crowding, holders, open_pool
from ..workers.state_file import StateFile
from ..workers.table import RESERVED, SERVER_ROW
from . import keys
from .adoption import adoption
from .clocks import Reading, agreeing, overlap, read_database, read_ntp
from .source import narrowing_code

T = TypeVar("T")

CROWDED = 0.9


def examine(ntp_servers: Sequence[str], tolerance_ms: float) -> dict[str, Any]:
    config, invalid = conf.read()
    # Invalid settings stop every ID, even if their check has been silenced.
    problems = [f"{problem.message} {problem.hint}" for problem in invalid]
    problems += _failed_checks(["django_snowflake", checks.Tags.models], databases=[])
    problems += narrowing_code()

    def attempt(step: Callable[[], T], alias: str | None = None) -> T | None:
        try:
            return step()
        except (SnowflakeError, ImproperlyConfigured) as error:
            problems.append(str(error))
        except db.Error as error:
            cause = one_line(error)
            problems.append(
                f"The database {alias!r} failed ({cause}). See that the alias leads to a primary, "
                "with a role that may read and write the project's tables."
            )
        return None

    databases = [Database(alias) for alias in connections]
    pool, crowded = attempt(partial(_pool, config, problems)) or (None, None)
    clocks = {
        database.alias: attempt(partial(read_database, database, tolerance_ms))
        for database in databases
        if database.vendor in SESSIONS
    }
    timeout = config.lease_timeout
    ntp = [attempt(partial(read_ntp, host, timeout, tolerance_ms)) for host in ntp_servers]
    # The checks use the project's own connections, which may wait for ever on a silent database.
    answering = [alias for alias, reading in clocks.items() if reading]
    for each in answering:
        problems += attempt(partial(_failed_checks, ["django_snowflake"], [each]), each) or ()
        problems += attempt(partial(list, keys.problems(each)), each) or ()
    down = clocks.keys() - answering
    tried = {}
    for name, alias, trial in () if invalid else trials(config, down):
        before = len(problems)
        if alias not in down:  # That has been reported, and is not worth another wait.
            attempt(trial, alias)
        tried[name] = alias not in down and len(problems) == before
    seen = {}
    if pool and config.lease_database not in down:
        seen["leases"] = attempt(partial(_lease_failover_evidence, config))
    for alias in config.ticket_servers:
        name = f"ticket server {alias}"
        if name in tried and alias not in down:
            seen[name] = attempt(partial(_ticket_failover_evidence, alias))
    return {
        "settings": _settings(config),
        "ends_at": config.layout.ends_at,
        "years_left": years_left(config.layout),
        "keys": adoption(),
        "pool": pool,
        "crowded": crowded,
        "tried": tried,
        "signs": {
            name: {"goes_by": pair[0], "cannot_see": pair[1]} for name, pair in seen.items() if pair
        },
        "clocks": _clocks(list(filter(None, [*clocks.values(), *ntp])), problems),
        "problems": list(dict.fromkeys(problems)),
    }


def _failed_checks(tags: list[str], databases: list[str]) -> list[str]:
    return [
        _described(message)
        for message in checks.run_checks(tags=tags, databases=databases)
        if str(message.id).startswith("django_snowflake.") and not message.is_silenced()
    ]


def _described(message: checks.CheckMessage) -> str:
    parts = [
        message.obj and f"{message.obj}:",
        getattr(message, "in_full", message.msg),
        message.hint,
        None if message.is_serious() else f"({message.id})",
    ]
    return " ".join(filter(None, parts))


def _settings(config: conf.Config) -> dict[str, Any]:
    layout, pool = config.layout, config.lease_pool
    return {
        "LAYOUT": name_of(layout),
        "EPOCH": to_datetime(layout.epoch),
        "WORKER_ID": config.worker_id,
        "LEASE_POOL": f"{pool[0]}-{pool[-1]}" if pool else None,
        "LEASE_DATABASE": config.lease_database,
        "LEASE_TABLE": config.lease_table,
        "LEASE_TTL": config.lease_ttl,
        "LEASE_TIMEOUT": config.lease_timeout,
        "LEASE_IDLE": config.lease_idle,
        "STATE_DIR": config.state_dir and str(config.state_dir),
        "DRF_STRING_IDS": config.drf_string_ids,
        "SHARDS": dict(Counter(config.shards)) or None,  # How many each database has.
        "TICKET_SERVERS": ", ".join(config.ticket_servers),
        "TICKET_BLOCK": config.ticket_block,
        "TICKET_SKIP": config.ticket_skip,
    }


def _pool(config: conf.Config, problems: list[str]) -> tuple[dict[str, int], str | None] | None:
    if not Database(config.lease_database).can_hold_tables:
        return None
    with open_pool(config) as pool:
        pool.table.check_layout(config.layout)
        now, rows = pool.now(), pool.table.rows()
        stuck = [id_ for id_, row in rows.items() if pool.is_far_ahead(row, now)]
    size = len(config.lease_pool)
    states = count_states(config.lease_pool, holders(rows.values(), now))
    used = size - states["free"] - states["expired"]

    # A pool that has shared worker IDs does not run out.
    if config.worker_id is None and not config.shared_ids and used and used >= size * CROWDED:
        problems.append(
            f"{used} of the pool's {size} worker IDs are in use. Widen LEASE_POOL, or run fewer "
            "processes."
        )
    if stuck:
        problems.append(
            f"The worker IDs {sorted(stuck)} are spoken for far into the future, so the "
            "database's clock has been ahead. They are out of use until then."
        )
    if config.worker_id is not None and config.worker_id in config.lease_pool:
        own = rows.get(config.worker_id)
        leasing = any(row.token != RESERVED for row in rows.values())
        if leasing and not (own and own.token == RESERVED):
            problems.append(
                f"Other processes lease from a pool that holds this host's WORKER_ID. Run "
                f"`manage.py snowflake_lease reserve {config.worker_id}`."
            )
    counts = {"size": size, **{str(state): count for state, count in states.items()}}
    return counts, crowding(config, rows, now)


def _clocks(readings: list[Reading], problems: list[str]) -> dict[str, Any]:
    group = agreeing(readings)
    interval = overlap(group) if group else None
    outside = [reading.name for reading in readings if reading not in group]
    if outside:
        majority = "most sources" if 2 * len(group) > len(readings) else "the best source"
        problems.append(
            f"These clocks disagree with {majority}: {', '.join(outside)}. Have every machine "
            "follow the same NTP servers."
        )
    if interval and not interval[0] <= 0 <= interval[1]:
        problems.append(
            f"This host's clock is {-sum(interval) / 2000:+.3f} s from the agreed time. Leased IDs "
            "follow the database, but those of a fixed WORKER_ID follow this clock. Set up NTP."
        )
    return {
        "sources": [asdict(reading) | {"agrees": reading in group} for reading in readings],
        "agreed_offset_ms": interval,
        "best": group[0].name if group else None,
    }


def _lease_failover_evidence(config: conf.Config) -> tuple[str, str] | None:
    with open_pool(config) as pool:
        if not pool.table.exists():
            return None
        identity, row = identify(pool.table), pool.table.row(SERVER_ROW)
    return identity.describe(recorded_lease_server(row) if row else identity)


def _ticket_failover_evidence(alias: str) -> tuple[str, str]:
    with TicketTable.open(alias) as table:
        identity, rows = identify(table), table.select(ORIGIN)
    return identity.describe(recorded_ticket_server(rows) if rows else identity)


class Trial(NamedTuple):
    name: str
    database: str | None
    run: Callable[[], None]  # It raises if the part does not work.


def trials(config: conf.Config, down: Collection[str]) -> Iterator[Trial]:
    """Yield a trial for each part that the project uses, asking no database that is `down`."""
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
                f"the ID functions in {alias}", alias, partial(check_functions, config, alias)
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
    database = Database(config.lease_database)
    if not database.can_hold_tables or database.alias in down:
        return False
    try:
        with TicketTable.open(database) as table:
            return table.exists()
    except SnowflakeError:
        return True  # The trial reports it.


def _use_shards(alias: str) -> None:
    # Importing it changes the project's models, so only a project with shards does.
    from ..sharding.inventory import check_usable

    check_usable(alias)


def _uses_functions(config: conf.Config, alias: str) -> bool:
    if db.connections[alias].vendor != "postgresql":
        return False
    try:
        return bool(needed_functions(alias) or installed_functions(config, alias))
    except db.Error:
        return True  # The trial reports it.
