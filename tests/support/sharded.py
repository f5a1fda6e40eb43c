"""A project with sharded models, an API and an admin, on the databases `east` and `west`."""

from django.core.management import call_command
from django.db import connections

from django_snowflake.sharding import CreateShardFunctions
from tests import settings


def set_up(site, east, west, layout="sharded", shards=None):
    """Users 0 to 999 are in the east, 1000 to 1999 in the west, and so on."""
    contrib = [app for app in settings.INSTALLED_APPS if app.startswith("django.contrib")]
    site.settings(
        INSTALLED_APPS=[*contrib, "rest_framework", "django_snowflake", "app"],
        DATABASES={"default": site.database, "east": east, "west": west},
        DATABASE_ROUTERS=["django_snowflake.sharding.ShardRouter"],
        MIDDLEWARE=settings.MIDDLEWARE,
        TEMPLATES=settings.TEMPLATES,
        ROOT_URLCONF="urls",
        STATIC_URL="/static/",
        ALLOWED_HOSTS=["testserver"],
    )
    site.snowflake(LAYOUT=layout, SHARDS=shards or {"0-999": "east", "1000-1999": "west"})
    site.models("sharded")
    site.install("urls.py", "sharded_urls")
    site.manage("makemigrations", "app")
    site.migration("0009_functions", CreateShardFunctions())

    @site.process()
    def _():
        for alias in connections:
            call_command("migrate", database=alias, skip_checks=False)


def stored(model):
    """The databases' own view: how many rows each holds."""
    return [model._base_manager.using(alias).count() for alias in ("east", "west")]
