"""Deciding which parts a project uses, and installing those. It imports no other."""

from importlib.util import find_spec
from types import ModuleType

from django.apps import AppConfig, apps
from django.core import checks
from django.core.signals import request_started
from django.db.models.signals import class_prepared, post_migrate, pre_migrate

from . import conf, converters, runtime
from .checks import columns, configuration
from .fields import TimeOrderedField
from .orm import migrate
from .orm.paths import id_field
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
        self._register_checks()
        self._connect_to_migrate()
        fields = (field for model in apps.get_models() for field in model._meta.fields)
        keys = {key for field in fields if (key := id_field(field))}
        runtime.has_issuing_field = any(
            isinstance(key, TimeOrderedField) and key.auto for key in keys
        )
        request_started.connect(runtime.prepare_for_request)

        has_drf = find_spec("rest_framework") is not None  # It works without being an app.
        if has_drf and (keys or conf.read()[0].drf_string_ids):
            self._install_in_drf()
        if any(hasattr(model._meta, "public_id_fields") for model in apps.get_models()):
            self._install_public_ids(has_drf=has_drf)
        if any(key.sharded for key in keys):
            self._install_sharding(has_drf=has_drf)
        self._install_adapters()

    def _register_checks(self) -> None:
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
        checks.register(check_recorded_layout, self.name, checks.Tags.database)
        checks.register(columns.check_real_columns, self.name, checks.Tags.database)

    def _connect_to_migrate(self) -> None:
        pre_migrate.connect(migrate.create_lease_table, sender=self)
        pre_migrate.connect(migrate.note_id_keys, sender=self)
        pre_migrate.connect(migrate.start_reporting, sender=self)
        post_migrate.connect(migrate.stop_reporting, sender=self)
        post_migrate.connect(migrate.restart_counters, sender=self)
        if conf.read()[0].widen:
            from .widening.migrate import widen_small_tables

            post_migrate.connect(widen_small_tables, sender=self)
        post_migrate.connect(columns.check_new_columns, sender=self)

    def _install_in_drf(self) -> None:
        from .rest_framework import patches, serializers

        patches.install()
        if apps.is_installed("rest_framework"):
            serializers.install_labels()
        if apps.is_installed("drf_spectacular"):
            from .rest_framework import openapi

            openapi.install()
        if apps.is_installed("drf_yasg"):
            from .adapters import yasg

            yasg.install()

    def _install_public_ids(self, *, has_drf: bool) -> None:
        from .public import patches
        from .public.checks import check_public_ids

        checks.register(check_public_ids, self.name)
        patches.install()
        if has_drf:
            from .public import rest_framework

            rest_framework.install()

    def _install_sharding(self, *, has_drf: bool) -> None:
        from .sharding import patches
        from .sharding.checks import check_sharding

        checks.register(check_sharding, self.name)
        patches.install()
        if has_drf:
            patches.install_in_drf()

    def _install_adapters(self) -> None:
        if apps.is_installed("django_filters"):
            from .adapters import django_filters

            django_filters.install()
        if apps.is_installed("graphene_django"):
            from .adapters import graphene

            graphene.install()
        if apps.is_installed("strawberry_django"):
            from .adapters import strawberry

            strawberry.install()
