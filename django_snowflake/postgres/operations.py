"""The migration operation that installs an ID function, and reserves its worker ID."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django.db import router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.operations.base import OperationCategory

from .. import conf
from ..core.errors import Refused, SnowflakeError, require_format
from ..core.layout import Layout, as_layout, bits_of
from ..orm.migrate import DatabaseOperation
from ..workers.memory import under_test
from ..workers.pool import open_pool
from ..workers.table import FUNCTION, MAX_NOTE, RESERVED, row_name, shard_row
from .function import DEFAULT_NAME, FORMAT, LABEL, IdFunction, check_names, refuse_unknown_engine


class FunctionOperation(DatabaseOperation):
    """Installs and removes ID functions. A function exists only while its worker ID is reserved."""

    category = OperationCategory.ADDITION

    def functions(self, connection: BaseDatabaseWrapper) -> list[IdFunction]:
        raise NotImplementedError

    def forwards(self, app_label: str, editor: BaseDatabaseSchemaEditor, state: Any) -> None:
        connection, showing = editor.connection, editor.collect_sql
        installed = {
            function: not showing and is_installed(connection, function)
            for function in self._applicable(app_label, connection)
        }
        start_times = {}
        if installed and not showing and not under_test():
            start_times = _reserve(installed, _describe_database(connection))
        for function in [function for function, is_there in installed.items() if not is_there]:
            if showing:
                editor.collected_sql.append(
                    f"-- {row_name(_row_id(function))} is reserved by migrate. After "
                    "running this SQL by hand, run migrate before anything calls the function."
                )
            # IF NOT EXISTS would need the right to create schemas even for one that is there.
            if not _fetch(connection, "1 FROM pg_namespace WHERE nspname = %s", function.schema):
                editor.execute(f'CREATE SCHEMA "{function.schema}"', None)
            with transaction.atomic(connection.alias):
                for statement in function.create_sql(start_times.get(function, 0)):
                    editor.execute(statement, None)

    def backwards(self, app_label: str, editor: BaseDatabaseSchemaEditor, state: Any) -> None:
        connection, showing, used_until = editor.connection, editor.collect_sql, {}
        for function in self._applicable(app_label, connection):
            if not showing and not is_installed(connection, function):
                continue
            with transaction.atomic(connection.alias):
                if not showing:
                    # It changes nothing, but its lock keeps the slot read next the last one.
                    editor.execute(f"ALTER SEQUENCE {function.slots} NO CYCLE", None)
                    (slot,) = _fetch(connection, f"last_value FROM {function.slots}")
                    used_until[function] = function.end_of(slot)
                for statement in function.drop_sql():
                    editor.execute(statement, None)
        if used_until and not under_test():
            transaction.on_commit(partial(_release, used_until), connection.alias)

    def _applicable(self, app_label: str, connection: BaseDatabaseWrapper) -> list[IdFunction]:
        if not router.allow_migrate(connection.alias, app_label):
            return []
        refuse_unknown_engine(connection, type(self).__name__)
        return self.functions(connection) if connection.vendor == "postgresql" else []


class CreateIdFunction(FunctionOperation):
    """Installs a function that issues IDs, and four that decode them. Only on PostgreSQL.

    It needs `worker_id` or, for a layout without worker bits, `shard`.
    """

    def __init__(
        self,
        name: str = DEFAULT_NAME,
        *,
        worker_id: int | None = None,
        shard: int | None = None,
        schema: str | None = None,
        layout: Layout | str | None = None,
    ) -> None:
        check_names(name, schema)
        self.name = name
        self.worker_id = worker_id
        self.shard = shard
        self.schema = schema
        self.layout = None if layout is None else as_layout(layout)

    def describe(self) -> str:
        return f"Create the ID function {self.name}"

    @property
    def migration_name_fragment(self) -> str:
        return f"create_{self.name.lower()}"

    def functions(self, connection: BaseDatabaseWrapper) -> list[IdFunction]:
        layout = self.layout or conf.get().layout
        worker_id = _part(
            "worker_id", self.worker_id, bits_of(layout).backdating_worker, required=True
        )
        shards = bits_of(layout).size["shard"] if layout.shard_bits else 0
        shard = _part("shard", self.shard, shards, required=not layout.worker_bits)
        schema = self.schema or _fetch(connection, "current_schema()")[0] or "public"
        return [
            IdFunction(
                name=self.name, schema=schema, layout=layout, worker_id=worker_id, shard=shard
            )
        ]


def _part(name: str, value: object, count: int, *, required: bool) -> int:
    if value is None and not (required and count):
        return 0
    if not count:
        raise SnowflakeError(f"This layout has no bits for a {name}. Leave it out, or set layout.")
    if type(value) is not int or not 0 <= value < count:
        raise SnowflakeError(
            f"CreateIdFunction needs a {name} from 0 to {count - 1}, not {value!r}."
        )
    return value


def _fetch(connection: BaseDatabaseWrapper, what: str, *params: str) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {what}", params)
        return cursor.fetchone()


def _describe_database(connection: BaseDatabaseWrapper) -> str:
    """Name this database so that it differs from another of the same name."""
    if _fetch(connection, "has_function_privilege('pg_control_system()', 'EXECUTE')")[0]:
        server_id = "system_identifier FROM pg_control_system()"
    else:  # This changes with a restart, which can only make a reservation seem another's.
        server_id = "EXTRACT(EPOCH FROM pg_postmaster_start_time())"
    name, server = _fetch(connection, f"current_database(), {server_id}")
    return f"{connection.alias} ({name} on server {server})"


def is_installed(connection: BaseDatabaseWrapper, function: IdFunction) -> bool:
    found, comment = _fetch(
        connection,
        "f IS NOT NULL, COALESCE(obj_description(f, 'pg_proc'), '') FROM to_regprocedure(%s) f",
        f"{function}()",
    )
    if comment.startswith(LABEL):
        require_format(str(function), comment.removeprefix(LABEL).partition(";")[0], FORMAT)
    if found and comment != function.comment:
        raise SnowflakeError(
            f"{function} exists as {comment or 'some other function'!r}, not as "
            f"{function.comment!r}. Choose another name, or give the arguments that made it."
        )
    return bool(found)


def _row_id(function: IdFunction) -> int:
    return function.worker_id if function.layout.worker_bits else shard_row(function.shard)


def _reserve(installed: Mapping[IdFunction, bool], place: str) -> dict[IdFunction, int]:
    """Reserve the worker ID of each function, and return the time from which it may issue."""
    config, start_times = conf.get(), {}
    with open_pool(config) as pool:
        pool.table.require(config.layout)
        for function, is_there in installed.items():
            key, note = _row_id(function), f"{FUNCTION}{function} in {place}"[:MAX_NOTE]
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


def _release(used_until: Mapping[IdFunction, int]) -> None:
    with open_pool() as pool:
        for function, until in used_until.items():
            pool.release(_row_id(function), used_until=until)
