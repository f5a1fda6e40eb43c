"""A project with sharded models, an API and an admin, on the databases `east` and `west`."""

from tests import settings

MODELS = """
from django_snowflake.sharding import ShardedModel

class Owned(ShardedModel):
    user_id = models.BigIntegerField()
    shard_key = "user_id"

    class Meta:
        abstract = True

class Album(Owned):
    pass

class Team(models.Model):
    pass

class Photo(Owned):
    title = models.CharField(max_length=20, default="", blank=True)
    albums = models.ManyToManyField(Album, blank=True)
    team = models.ForeignKey(Team, models.DO_NOTHING, db_constraint=False, null=True, blank=True)

class Video(Photo):
    pass

class Comment(ShardedModel):
    photo = models.ForeignKey(Photo, models.CASCADE, related_name="comments")
    quoted = models.ForeignKey("self", models.SET_NULL, null=True, blank=True)
    text = models.CharField(max_length=20, default="")
    shard_key = "photo"

class Report(models.Model):
    photo = models.ForeignKey(Photo, models.DO_NOTHING, db_constraint=False)

class Notice(ShardedModel):
    team = models.ForeignKey(Team, models.DO_NOTHING, db_constraint=False)
    shard_key = "team"
"""

URLS = """
    from django.contrib import admin
    from django.urls import include, path
    from rest_framework import routers, viewsets
    from django_snowflake.rest_framework import SnowflakeModelSerializer
    from django_snowflake.sharding.admin import ShardedAdmin
    from app.models import *

    class Comments(admin.TabularInline):
        model, fields, extra = Comment, ["text"], 0

    admin.site.register(Photo, ShardedAdmin, inlines=[Comments], list_display=["id", "team"])
    admin.site.register([Album, Comment], ShardedAdmin)

    class Serializer(SnowflakeModelSerializer):
        class Meta:
            model, fields = Comment, "__all__"

    class ViewSet(viewsets.ModelViewSet):
        queryset, serializer_class = Comment.objects.all(), Serializer

    router = routers.SimpleRouter()
    router.register("comments", ViewSet)
    urlpatterns = [path("admin/", admin.site.urls), path("", include(router.urls))]
"""

PRELUDE = """
    from django_snowflake.sharding import *

    def stored(model):
        "The databases' own view: how many rows each holds."
        return [model._base_manager.using(alias).count() for alias in ("east", "west")]
"""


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
    site.models(MODELS)
    site.write("urls.py", URLS)
    site.manage("makemigrations", "app")
    site.migration("0009_functions", "CreateShardFunctions()")
    site.process()("""
        from django.core.management import call_command
        for alias in connections:
            call_command("migrate", database=alias, skip_checks=False)
    """)


def start(site):
    process = site.process()
    process(PRELUDE)
    return process
