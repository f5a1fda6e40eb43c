from django.contrib import admin
from django.urls import path

from app.models import Post
from django_snowflake.admin import SnowflakeAdmin

admin.site.register(Post, SnowflakeAdmin)
urlpatterns = [path("admin/", admin.site.urls)]
