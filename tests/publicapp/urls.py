from django.contrib import admin
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import include, path
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework import routers, viewsets

from django_snowflake import rest_framework as snowflake

from .models import Story, Writer


class StorySerializer(snowflake.SnowflakeModelSerializer):
    class Meta:
        model = Story
        fields = "__all__"


class WriterSerializer(snowflake.SnowflakeHyperlinkedModelSerializer):
    class Meta:
        model = Writer
        fields = ("url", "id", "public_id", "story_set")


class Pagination(snowflake.SnowflakeCursorPagination):
    page_size = 2


class StoryViewSet(viewsets.ModelViewSet):
    queryset = Story.objects.all()
    serializer_class = StorySerializer
    lookup_field = "public_id"
    pagination_class = Pagination
    metadata_class = snowflake.SnowflakeMetadata
    filter_backends = (snowflake.SnowflakeRangeFilter, DjangoFilterBackend)
    filterset_fields = {
        "id": ["exact", "in", "gt"],
        "public_id": ["exact"],
        "writer": ["exact"],
        "readers": ["exact"],
    }


class WriterViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Writer.objects.all()
    serializer_class = WriterSerializer
    lookup_field = "public_id"


def page(request, public_id):
    return HttpResponse(str(get_object_or_404(Story, public_id=public_id)))


router = routers.DefaultRouter()
router.register("stories", StoryViewSet)
router.register("writers", WriterViewSet)

urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/", include(router.urls)),
    path("page/<snowflake_public:public_id>", page, name="page"),
]
