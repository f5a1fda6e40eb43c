from blog.models import Post
from django.contrib import admin
from django.http import HttpResponse, JsonResponse
from django.template import Context, Template
from django.urls import path
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.response import Response

from django_snowflake.admin import SnowflakeAdmin


class PostSerializer(serializers.ModelSerializer):
    class Meta:
        model = Post
        fields = ["id", "title"]


def by_hand():
    return {"id": Post.objects.get().pk}


PAGE = Template("<p>A post</p>{{ post|json_script:'post' }}")

admin.site.register(Post, SnowflakeAdmin)
urlpatterns = [
    path("admin/", admin.site.urls),
    path("serializer", api_view()(lambda _: Response(PostSerializer(Post.objects.get()).data))),
    path("response", api_view()(lambda _: Response(by_hand()))),
    path("json", lambda _: JsonResponse(by_hand())),
    path("page", lambda _: HttpResponse(PAGE.render(Context({"post": by_hand()})))),
]
