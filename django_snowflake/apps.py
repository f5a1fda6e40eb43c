from typing import Any

from django.apps import AppConfig, apps
from django.core import checks
from django.core.management import CommandError
from django.db.models.signals import post_migrate, pre_migrate

from . import conf, converters  # noqa: F401 - Importing it registers them.
from .checks import apis, columns, configuration
from .core.errors import WorkerUnavailable
from .orm import sequences
from .runtime import under_test
from .workers.database import Database
from .workers.pool import open_pool


class SnowflakeConfig(AppConfig):
    name = "django_snowflake"
    verbose_name = "Snowflake IDs"

    def ready(self) -> None:
        for check in (
            configuration.check_settings,
            configuration.check_name_clash,
            configuration.check_time_left,
            configuration.check_lease_database,
            columns.check_generic_keys,
            columns.check_plain_columns,
            apis.check_serializers,
            apis.check_schema_class,
        ):
            checks.register(check, self.name)
        checks.register(configuration.check_state_dir, self.name, deploy=True)
        checks.register(columns.check_real_columns, self.name, checks.Tags.database)
        pre_migrate.connect(create_lease_table, sender=self)
        pre_migrate.connect(sequences.note_id_keys, sender=self)
        post_migrate.connect(sequences.restart_counters, sender=self)
        post_migrate.connect(columns.report_after_migrating, sender=self)
        if apps.is_installed("django_filters"):
            from .adapters.django_filters import install_filter

            install_filter()
        if conf.read()[0].drf_string_ids:
            from .rest_framework.serializers import install_string_ids

            install_string_ids()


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
