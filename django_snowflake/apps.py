"""The checks, signal receivers and registrations that the app adds. patches.py has the patches."""

from types import ModuleType

from django.apps import AppConfig, apps
from django.core import checks
from django.core.signals import request_started
from django.db.models.signals import class_prepared, post_migrate, pre_migrate

from . import conf, converters, patches, runtime
from .adapters import schemas
from .checks import columns, configuration, stored_values
from .fields import TimeOrderedField
from .orm import migrate
from .orm.paths import id_field
from .public.paths import public_field
from .workers.checks import check_lease_database, check_recorded_layout, check_time_left
from .workers.memory import note_database_names


class SnowflakeConfig(AppConfig):
    name = "django_snowflake"
    verbose_name = "Snowflake IDs"

    def __init__(self, app_name: str, app_module: ModuleType | None) -> None:
        super().__init__(app_name, app_module)
        converters.install()  # Another app may load the URLs before ready() is called here.
        if conf.read()[0].widen:  # The models are loaded before ready(), too.
            from .widening.fields import widen_fields

            class_prepared.connect(widen_fields)

    def ready(self) -> None:
        note_database_names()
        for check in (
            configuration.check_settings,
            configuration.check_labels,
            configuration.check_worker_bits,
            configuration.check_bulk_packages,
            configuration.check_name_clash,
            configuration.check_default_auto_field,
            configuration.check_layout_is_chosen,
            configuration.check_json_middleware,
            check_time_left,
            check_lease_database,
            columns.check_narrow_fields,
        ):
            checks.register(check, self.name)
        for database_check in (
            check_recorded_layout,
            columns.check_real_columns,
            stored_values.check_stored_values,
        ):
            checks.register(database_check, self.name, checks.Tags.database)

        pre_migrate.connect(migrate.create_lease_table, sender=self)
        pre_migrate.connect(migrate.note_id_keys, sender=self)
        pre_migrate.connect(migrate.start_reporting, sender=self)
        post_migrate.connect(migrate.stop_reporting, sender=self)
        post_migrate.connect(migrate.restart_counters, sender=self)
        if conf.read()[0].widen:
            from .widening.migrate import widen_small_tables

            post_migrate.connect(widen_small_tables, sender=self)
        post_migrate.connect(columns.check_new_columns, sender=self)

        # An optional part is imported only by a project that uses it.
        models = apps.get_models()
        keys = {key for model in models for field in model._meta.fields if (key := id_field(field))}
        runtime.has_issuing_field = any(
            isinstance(key, TimeOrderedField) and key.auto for key in keys
        )
        request_started.connect(runtime.prepare_for_request)
        if keys or conf.read()[0].drf_string_ids:
            patches.install("an ID field, with DRF")
            patches.install("an ID field, with drf-spectacular")
        if any(map(public_field, models)):
            from .public.checks import check_public_ids

            checks.register(check_public_ids, self.name)
            patches.install("a public ID, with DRF")
        if any(key.sharded for key in keys):
            from .sharding.checks import check_sharding

            checks.register(check_sharding, self.name)
            patches.install("a sharded model")
            patches.install("a sharded model, with DRF")
        if apps.is_installed("django_filters"):
            from .adapters.django_filters import install_filter

            install_filter()  # Adds ID fields to django-filter's table of filters.
        schemas.install()
        if apps.is_installed("rest_framework"):
            from .rest_framework.serializers import install_labels

            install_labels()  # Adds our fields to the table of types that OPTIONS reports.
