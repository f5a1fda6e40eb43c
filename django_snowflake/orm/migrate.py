"""What happens before, during and after `migrate`."""

from contextvars import ContextVar
from typing import Any

from django.apps.registry import Apps
from django.core.management.base import CommandError, OutputWrapper
from django.core.management.color import no_style
from django.db import connections, models, router
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.operations.base import Operation
from django.db.migrations.state import ProjectState

from .. import conf
from ..core.errors import WorkerUnavailable
from ..db.connections import Database
from ..workers.memory import under_test
from .fields import IdField

_without_counter: set[str] = set()  # The labels of those models, as they were before migrating.


def _has_counter(model: type[models.Model]) -> bool:
    return model._meta.pk.get_internal_type().endswith("AutoField")


def note_id_keys(*, apps: Apps, **kwargs: object) -> None:
    _without_counter.clear()
    _without_counter.update(
        model._meta.label
        for model in apps.get_models()
        if isinstance(model._meta.pk, IdField) and not _has_counter(model)
    )


def restart_counters(*, using: str, apps: Apps | None = None, **kwargs: object) -> None:
    """Restart a key that has gone back to an AutoField. PostgreSQL would count from 1."""
    if apps is None:  # Sent by flush.
        return
    reverted = [
        model
        for model in apps.get_models()
        if model._meta.label in _without_counter
        and _has_counter(model)
        and model._meta.managed
        and router.allow_migrate_model(using, model)
    ]
    connection = connections[using]
    for statement in connection.ops.sequence_reset_sql(no_style(), reverted):
        with connection.cursor() as cursor:
            cursor.execute(statement)


_output: ContextVar[OutputWrapper | None] = ContextVar("output", default=None)


def start_reporting(
    *, verbosity: int, stdout: OutputWrapper | None = None, **kwargs: object
) -> None:
    _output.set(stdout if verbosity else None)


def stop_reporting(**kwargs: object) -> None:
    _output.set(None)


def report_progress(text: str) -> None:
    """Print from an operation as `migrate` does, although Django tells it no verbosity."""
    output = _output.get()
    if output:
        output.write(f"\n    {text}", ending="")
        output.flush()


def create_lease_table(*, using: str, **kwargs: object) -> None:
    """Create the table now, since the role that migrates may be the only one that can."""
    config = conf.get()
    if using != config.lease_database or config.worker_id is not None or under_test():
        return
    if Database(using).in_memory:
        return
    from ..workers.pool import open_pool  # A process that never migrates need not load it.

    try:
        with open_pool() as pool:
            pool.create_table()
    except WorkerUnavailable as error:
        raise CommandError(f"The lease table could not be created. {error}") from error


class DatabaseOperation(Operation):
    """A migration operation that changes the database, and leaves the models as they are."""

    def forwards(self, app_label: str, editor: BaseDatabaseSchemaEditor, state: Any) -> None:
        raise NotImplementedError

    def backwards(self, app_label: str, editor: BaseDatabaseSchemaEditor, state: Any) -> None:
        pass

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        pass

    def database_forwards(self, app_label: str, editor: Any, before: Any, after: Any) -> None:
        self.forwards(app_label, editor, before)

    def database_backwards(self, app_label: str, editor: Any, before: Any, after: Any) -> None:
        self.backwards(app_label, editor, before)
