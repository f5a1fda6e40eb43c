from django.contrib import admin
from django.urls import path
from rest_framework import generics, serializers

from app.models import Post
from django_snowflake.admin import SnowflakeAdmin


class PostSerializer(serializers.ModelSerializer):
    class Meta:
        model = Post
        fields = "__all__"


admin.site.register(Post, SnowflakeAdmin)
posts = generics.ListAPIView.as_view(queryset=Post.objects.all(), serializer_class=PostSerializer)
urlpatterns = [path("admin/", admin.site.urls), path("api/", posts)]
