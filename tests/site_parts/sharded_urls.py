from django.contrib import admin
from django.urls import include, path
from rest_framework import routers, viewsets

from app.models import Album, Comment, Invoice, Photo
from django_snowflake.rest_framework import SnowflakeModelSerializer
from django_snowflake.sharding.admin import ShardedAdmin


class Comments(admin.TabularInline):
    model, fields, extra = Comment, ["text"], 0


admin.site.register(Photo, ShardedAdmin, inlines=[Comments], list_display=["id", "team"])
admin.site.register([Album, Comment, Invoice], ShardedAdmin)


class Serializer(SnowflakeModelSerializer):
    class Meta:
        model, fields = Comment, "__all__"


class ViewSet(viewsets.ModelViewSet):
    queryset, serializer_class = Comment.objects.all(), Serializer


router = routers.SimpleRouter()
router.register("comments", ViewSet)
urlpatterns = [path("admin/", admin.site.urls), path("", include(router.urls))]
