"""Whether the ID functions in a PostgreSQL database are there, and have their worker IDs."""

import re

from django.apps import apps
from django.db import connections, router

from .. import conf
from ..core.errors import SnowflakeError
from ..workers.pool import open_pool
from ..workers.table import FUNCTION, RESERVED
from .function import FORMAT, LABEL, NextId


def needed_functions(alias: str) -> set[str]:
    """Return the functions that columns in this database have as their default."""
    return {
        field.db_default.function
        for model in apps.get_models()
        for field in model._meta.local_fields
        if isinstance(field.db_default, NextId) and router.allow_migrate_model(alias, model)
    }


def installed_functions(config: conf.Config, alias: str) -> dict[str, int]:
    """Return the worker ID of each function that issues in the project's layout."""
    if not config.layout.worker_bits:
        return {}
    with connections[alias].cursor() as cursor:
        cursor.execute(
            "SELECT objoid::regproc::text, description FROM pg_description "
            "WHERE classoid = 'pg_proc'::regclass AND starts_with(description, %s)",
            [f"{LABEL}{FORMAT};"],
        )
        comments: list[tuple[str, str]] = cursor.fetchall()
    return {
        name: int(worker[1])
        for name, comment in comments
        if comment.endswith(f"; {config.bits.fingerprint}")
        and (worker := re.search(r"; worker (\d+);", comment))
    }


def check_functions(config: conf.Config, alias: str) -> None:
    with connections[alias].cursor() as cursor:
        for name in sorted(needed_functions(alias)):
            cursor.execute("SELECT to_regprocedure(%s) IS NULL", [f"{name}()"])
            if cursor.fetchone()[0]:
                raise SnowflakeError(
                    f"The database {alias!r} lacks the ID function {name}, which a column has as "
                    "its default. Run `manage.py migrate`. If the function was dropped, reverse "
                    "its migration first."
                )
    for name, worker_id in installed_functions(config, alias).items():
        if worker_id == config.worker_id:
            raise SnowflakeError(
                f"The ID function {name} in {alias!r} has this host's WORKER_ID, so the two could "
                "issue the same IDs. Give the host another."
            )
        with open_pool(config) as pool:
            row = pool.table.row(worker_id)
        if not (row and row.token == RESERVED):
            raise SnowflakeError(
                f"The ID function {name} in {alias!r} issues as worker ID {worker_id}, which is "
                "not reserved, so a process could lease it and repeat its IDs. Run `manage.py "
                f"snowflake_lease reserve {worker_id} --note '{FUNCTION}in {alias}'`."
            )
