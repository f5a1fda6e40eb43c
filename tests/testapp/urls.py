from django.contrib import admin
from django.http import HttpResponse
from django.urls import include, path
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework import routers, viewsets

from django_snowflake import rest_framework as snowflake

from .models import Post


class PostSerializer(snowflake.SnowflakeModelSerializer):
    created = snowflake.SnowflakeCreatedAtField()

    class Meta:
        model = Post
        fields = ("id", "created", "title", "views", "author", "author_id", "tags", "comments")
        read_only_fields = ("comments",)


class Pagination(snowflake.SnowflakeCursorPagination):
    page_size = 2


class PostViewSet(viewsets.ModelViewSet):
    queryset = Post.objects.all()
    serializer_class = PostSerializer
    pagination_class = Pagination
    metadata_class = snowflake.SnowflakeMetadata
    filter_backends = (snowflake.SnowflakeRangeFilter, DjangoFilterBackend)
    filterset_fields = {"id": ["exact", "in", "gt"], "author": ["exact"], "tags": ["exact"]}


def echo(request, id):
    return HttpResponse(repr(id))


router = routers.DefaultRouter()
router.register("posts", PostViewSet)

urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/", include(router.urls)),
    path("decimal/<snowflake:id>", echo, name="decimal"),
    path("short/<snowflake32:id>", echo, name="short"),
]
