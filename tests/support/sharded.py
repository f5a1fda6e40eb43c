"""A project with sharded models, an API and an admin, on the databases `east` and `west`."""

from django.core.management import call_command
from django.db import connections

from django_snowflake.sharding import CreateShardFunctions


def set_up(site, east, west, layout="sharded", shards=None):
    """Users 0 to 999 are in the east, 1000 to 1999 in the west, and so on."""
    site.with_admin("sharded_urls", "rest_framework")
    site.settings(
        DATABASES={"default": site.database, "east": east, "west": west},
        DATABASE_ROUTERS=["django_snowflake.sharding.ShardRouter"],
    )
    site.snowflake(LAYOUT=layout, SHARDS=shards or {"0-999": "east", "1000-1999": "west"})
    site.snowflake(PUBLIC_ID_KEYS="k" * 32, LEASE_DATABASE="default")
    site.models("sharded")
    site.manage("makemigrations", "app")
    site.migration("0009_functions", CreateShardFunctions())

    @site.process()
    def _():
        for alias in connections:
            call_command("migrate", database=alias, skip_checks=False)


def stored(model):
    """The databases' own view: how many rows each holds."""
    return [model._base_manager.using(alias).count() for alias in ("east", "west")]


def admin_client():
    from django.contrib.auth.models import User
    from django.test import Client

    client = Client()
    client.force_login(User.objects.get_or_create(is_staff=True, is_superuser=True)[0])
    return client
