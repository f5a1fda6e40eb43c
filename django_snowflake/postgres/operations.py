from functools import partial
from typing import Any

from django.db import router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.operations.base import Operation, OperationCategory
from django.db.migrations.state import ProjectState

from .. import conf
from ..core.errors import SnowflakeError
from ..core.layout import Layout, as_layout, bits_of
from ..issuing.leases.table import row_name
from ..issuing.testruns import under_test
from . import reservations
from .expressions import refuse_unknown_engine
from .function import DEFAULT_NAME, FORMAT, LABEL, IdFunction, check_names


class FunctionOperation(Operation):
    """Installs ID functions, each after its reservation, and removes them, each before."""

    category = OperationCategory.ADDITION
    reversible = True

    def functions(self, connection: BaseDatabaseWrapper) -> list[IdFunction]:
        raise NotImplementedError

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        pass

    def database_forwards(
        self,
        app_label: str,
        schema_editor: BaseDatabaseSchemaEditor,
        from_state: ProjectState,
        to_state: ProjectState,
    ) -> None:
        connection, showing = schema_editor.connection, schema_editor.collect_sql
        installed = {
            function: not showing and is_installed(connection, function)
            for function in self._applicable(app_label, connection)
        }
        start_times = {}
        if installed and not showing and not under_test():
            start_times = reservations.reserve(installed, _place(connection))
        for function in [function for function, is_there in installed.items() if not is_there]:
            if showing:
                schema_editor.collected_sql.append(
                    f"-- {row_name(reservations.row_id(function))} is reserved by migrate. After "
                    "running this SQL by hand, run migrate before anything calls the function."
                )
            # IF NOT EXISTS would need the right to create schemas even for one that is there.
            if not _fetch(connection, "1 FROM pg_namespace WHERE nspname = %s", function.schema):
                schema_editor.execute(f'CREATE SCHEMA "{function.schema}"', None)
            with transaction.atomic(connection.alias):
                for statement in function.create_sql(start_times.get(function, 0)):
                    schema_editor.execute(statement, None)

    def database_backwards(
        self,
        app_label: str,
        schema_editor: BaseDatabaseSchemaEditor,
        from_state: ProjectState,
        to_state: ProjectState,
    ) -> None:
        connection, showing, used_until = schema_editor.connection, schema_editor.collect_sql, {}
        for function in self._applicable(app_label, connection):
            if not showing and not is_installed(connection, function):
                continue
            with transaction.atomic(connection.alias):
                if not showing:
                    # It changes nothing, but its lock keeps the slot read next the last one.
                    schema_editor.execute(f"ALTER SEQUENCE {function.slots} NO CYCLE", None)
                    (slot,) = _fetch(connection, f"last_value FROM {function.slots}")
                    used_until[function] = function.end_of(slot)
                for statement in function.drop_sql():
                    schema_editor.execute(statement, None)
        if used_until and not under_test():
            transaction.on_commit(partial(reservations.release, used_until), connection.alias)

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


def _place(connection: BaseDatabaseWrapper) -> str:
    """Tells this database from another of the same name. Cloned servers differ by alias."""
    if _fetch(connection, "has_function_privilege('pg_control_system()', 'EXECUTE')")[0]:
        sign = "system_identifier FROM pg_control_system()"
    else:  # This changes with a restart, which can only make a reservation seem another's.
        sign = "EXTRACT(EPOCH FROM pg_postmaster_start_time())"
    name, server = _fetch(connection, f"current_database(), {sign}")
    return f"{connection.alias} ({name} on server {server})"


def is_installed(connection: BaseDatabaseWrapper, function: IdFunction) -> bool:
    found, comment = _fetch(
        connection,
        "f IS NOT NULL, COALESCE(obj_description(f, 'pg_proc'), '') FROM to_regprocedure(%s) f",
        f"{function}()",
    )
    if comment.startswith(LABEL) and not comment.startswith(f"{LABEL}{FORMAT};"):
        raise SnowflakeError(
            f"{function} has {comment.partition(';')[0]}, and this release knows format {FORMAT}. "
            "Upgrade django-snowflake-id."
        )
    if found and comment != function.comment:
        raise SnowflakeError(
            f"{function} exists as {comment or 'some other function'!r}, not as "
            f"{function.comment!r}. Choose another name, or give the arguments that made it."
        )
    return bool(found)
