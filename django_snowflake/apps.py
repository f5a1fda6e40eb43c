from typing import Any

from django.apps import AppConfig
from django.core.management import CommandError
from django.db.models.signals import pre_migrate

from . import checks, conf  # noqa: F401 - Importing the checks registers them.
from .core.errors import WorkerUnavailable
from .runtime import under_test
from .workers.database import Database
from .workers.pool import open_pool


class SnowflakeConfig(AppConfig):
    name = "django_snowflake"
    verbose_name = "Snowflake IDs"

    def ready(self) -> None:
        pre_migrate.connect(create_lease_table, sender=self)


def create_lease_table(*, using: str, **kwargs: Any) -> None:
    """Done here because the role that migrates may be the only one allowed to."""
    config = conf.get()
    if using != config.lease_database or config.worker_id is not None or under_test():
        return
    if Database(using, config.lease_timeout).in_memory:
        return
    try:
        with open_pool() as pool:
            pool.table.create()
    except WorkerUnavailable as error:
        raise CommandError(f"The lease table could not be created. {error}") from error
