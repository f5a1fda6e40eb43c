from django.db.backends.base.base import BaseDatabaseWrapper

from .. import conf
from ..postgres.function import DEFAULT_NAME, IdFunction
from ..postgres.operations import FunctionOperation
from .fields import schema_of
from .keys import shard_map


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
        layout = conf.get().layout
        return [
            IdFunction(name=DEFAULT_NAME, schema=schema_of(n), layout=layout, worker_id=0, shard=n)
            for n, alias in enumerate(shard_map())
            if alias == connection.alias
        ]
