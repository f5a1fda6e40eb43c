from django.contrib import admin

from django_snowflake.admin import SnowflakeAdmin

from .models import Essay, Story, Writer

admin.site.register(Writer, SnowflakeAdmin)
admin.site.register(Story, SnowflakeAdmin, search_fields=["title", "writer__public_id"])
admin.site.register(Essay, search_fields=["title", "public_id"])
