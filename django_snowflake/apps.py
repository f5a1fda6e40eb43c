"""The checks, signal receivers and registrations that the app adds. patches.py has the patches."""

from importlib.util import find_spec
from types import ModuleType

from django.apps import AppConfig, apps
from django.core import checks
from django.core.management import CommandError
from django.db.models.signals import post_migrate, pre_migrate

from . import conf, converters, patches
from .checks import columns, configuration
from .core.errors import WorkerUnavailable
from .issuing.db.connections import Database
from .issuing.leases.pool import open_pool
from .issuing.testruns import note_database_names, under_test
from .orm import progress, sequences
from .orm.paths import id_field
from .orm.public import public_field


class SnowflakeConfig(AppConfig):
    name = "django_snowflake"
    verbose_name = "Snowflake IDs"

    def __init__(self, app_name: str, app_module: ModuleType | None) -> None:
        super().__init__(app_name, app_module)
        converters.install()  # Another app may load the URLs before ready() is called here.

    def ready(self) -> None:
        note_database_names()
        for check in (
            configuration.check_settings,
            configuration.check_keep_counting,
            configuration.check_worker_bits,
            configuration.check_bulk_packages,
            configuration.check_name_clash,
            configuration.check_default_auto_field,
            configuration.check_time_left,
            configuration.check_lease_database,
            columns.check_generic_keys,
            columns.check_plain_columns,
        ):
            checks.register(check, self.name)
        checks.register(configuration.check_recorded_layout, self.name, checks.Tags.database)
        checks.register(columns.check_real_columns, self.name, checks.Tags.database)

        pre_migrate.connect(create_lease_table, sender=self)
        pre_migrate.connect(sequences.note_id_keys, sender=self)
        pre_migrate.connect(progress.begin, sender=self)
        post_migrate.connect(progress.end, sender=self)
        post_migrate.connect(sequences.restart_counters, sender=self)
        post_migrate.connect(columns.report_after_migrating, sender=self)

        # An optional part is imported only by a project that uses it.
        models = apps.get_models()
        keys = {key for model in models for field in model._meta.fields if (key := id_field(field))}
        has_drf = find_spec("rest_framework")  # It works without an entry in INSTALLED_APPS.
        if has_drf and (keys or conf.read()[0].drf_string_ids):
            patches.install("an ID field, with DRF")
            if apps.is_installed("drf_spectacular"):
                patches.install("an ID field, with drf-spectacular")
        if any(map(public_field, models)):
            from .public.checks import check_public_ids

            checks.register(check_public_ids, self.name)
            if has_drf:
                patches.install("a public ID, with DRF")
        if any(key.sharded for key in keys):
            from .sharding.checks import check_sharding

            checks.register(check_sharding, self.name)
            patches.install("a sharded model")
            if has_drf:
                patches.install("a sharded model, with DRF")
        if apps.is_installed("django_filters"):
            from .adapters.django_filters import install_filter

            install_filter()  # Adds ID fields to django-filter's table of filters.
        if find_spec("graphene_django"):  # It works without being in INSTALLED_APPS.
            from .adapters.graphene import install_types

            install_types()  # Adds our fields to its table of GraphQL types.
        # It needs no entry in INSTALLED_APPS either, but cannot be imported without that app.
        if find_spec("strawberry_django") and apps.is_installed("django.contrib.contenttypes"):
            from .adapters import strawberry_django

            strawberry_django.install_types()
        if apps.is_installed("rest_framework"):
            from .rest_framework.metadata import install_labels

            install_labels()  # Adds our fields to the table of types that OPTIONS reports.


def create_lease_table(*, using: str, **kwargs: object) -> None:
    """The role that migrates may be the only one that is allowed to create a table."""
    config = conf.get()
    if using != config.lease_database or config.worker_id is not None or under_test():
        return
    if Database(using, config.lease_timeout).in_memory:
        return
    try:
        with open_pool() as pool:
            pool.create_table()
    except WorkerUnavailable as error:
        raise CommandError(f"The lease table could not be created. {error}") from error
