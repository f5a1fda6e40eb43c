from django.contrib import admin

from django_snowflake.admin import SnowflakeAdmin

from .models import Article, Remark


class RemarkInline(admin.TabularInline):
    model = Remark


admin.site.register(Article, SnowflakeAdmin, list_display=["id", "title"], inlines=[RemarkInline])
