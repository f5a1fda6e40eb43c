from django.db.backends.base.base import BaseDatabaseWrapper

from .. import conf
from ..postgres.function import DEFAULT_NAME, IdFunction
from ..postgres.operations import FunctionOperation, is_installed
from .keys import shards_of
from .models import schema_of


class CreateShardFunctions(FunctionOperation):
    """Installs shard_N.snowflake_next_id() for each shard of the database being migrated.

    With a layout that has worker bits, Django issues the IDs and this does nothing.
    """

    def _applicable(self, app_label: str, connection: BaseDatabaseWrapper) -> list[IdFunction]:
        needed = not conf.get().layout.worker_bits
        return super()._applicable(app_label, connection) if needed else []

    def describe(self) -> str:
        return "Create an ID function for each shard"

    def functions(self, connection: BaseDatabaseWrapper) -> list[IdFunction]:
        return [_function(shard) for shard in sorted(shards_of(connection.alias))]


class OneShardFunction(CreateShardFunctions):
    """The function of a shard that is being moved."""

    def __init__(self, shard: int) -> None:
        self._function = _function(shard)

    def _applicable(self, app_label: str, connection: BaseDatabaseWrapper) -> list[IdFunction]:
        return [self._function]

    def is_installed(self, connection: BaseDatabaseWrapper) -> bool:
        return is_installed(connection, self._function)

    def install(self, connection: BaseDatabaseWrapper) -> None:
        with connection.schema_editor() as editor:
            self.forwards("", editor, None)

    def uninstall(self, connection: BaseDatabaseWrapper) -> None:
        with connection.schema_editor() as editor:
            self.backwards("", editor, None)


def _function(shard: int) -> IdFunction:
    layout, schema = conf.get().layout, schema_of(shard)
    return IdFunction(name=DEFAULT_NAME, schema=schema, layout=layout, worker_id=0, shard=shard)
