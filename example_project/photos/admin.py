from django.contrib import admin

from django_snowflake.sharding.admin import ShardedAdmin

from .models import Like, Photo


class LikeInline(admin.TabularInline):
    model = Like
    extra = 1


@admin.register(Photo)
class PhotoAdmin(ShardedAdmin):
    list_display = ["id", "caption", "user_id"]
    inlines = [LikeInline]
