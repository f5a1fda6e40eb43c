"""The rows of the lease table that keep everybody else off a function's worker ID or shard."""

from collections.abc import Mapping

from .. import conf
from ..core.errors import Refused
from ..issuing.leases.pool import open_pool
from ..issuing.leases.table import FUNCTION, MAX_NOTE, RESERVED, row_name, shard_row
from .function import IdFunction


def row_id(function: IdFunction) -> int:
    return function.worker_id if function.layout.worker_bits else shard_row(function.shard)


def reserve(installed: Mapping[IdFunction, bool], place: str) -> dict[IdFunction, int]:
    """Reserve for each function, and return the time from which it may issue."""
    config, start_times = conf.get(), {}
    with open_pool(config) as pool:
        pool.table.require(config.layout)
        for function, is_there in installed.items():
            key, note = row_id(function), f"{FUNCTION}{function} in {place}"[:MAX_NOTE]
            row = pool.table.row(key)
            if key == config.worker_id:
                raise Refused(f"Worker ID {key} is this host's WORKER_ID. Give {function} another.")
            if row and row.token == RESERVED and row.note != note:
                if is_there:  # It has been restored from a dump, or installed by hand.
                    continue
                raise Refused(
                    f"{row_name(key)} is already reserved, with the note {row.note!r}, so "
                    f"{function} in {place} would repeat its IDs. Give each function a worker ID "
                    'or shard of its own, or let tenants share one with schema="public". If '
                    "the other issuer is gone, see `manage.py snowflake_lease release --help`."
                )
            start_times[function] = pool.reserve(key, note).reserved_until
    return start_times


def release(used_until: Mapping[IdFunction, int]) -> None:
    with open_pool() as pool:
        for function, until in used_until.items():
            pool.release(row_id(function), used_until=until)
