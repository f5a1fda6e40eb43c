from django.contrib import admin

from django_snowflake.admin import SnowflakeAdmin, SnowflakeInlineMixin

from .models import Author, Comment, DiscordMessage, Invoice, Order, Poll, Post


class CommentInline(SnowflakeInlineMixin, admin.TabularInline):
    model = Comment
    fields = ("id", "text", "snowflake_created_at")
    readonly_fields = ("id", "snowflake_created_at")
    extra = 1


@admin.register(Post)
class PostAdmin(SnowflakeAdmin):
    list_display = ("title", "id", "author_id", "views")
    list_display_links = ("id",)
    search_fields = ("title", "=author__id")
    fields = ("id", "title", "author")
    readonly_fields = ("id",)
    autocomplete_fields = ("author",)
    inlines = (CommentInline,)
    save_as = True


@admin.register(Comment)
class CommentAdmin(SnowflakeAdmin):
    list_display = ("pk", "post__id", "post__author_id")
    raw_id_fields = ("post",)


admin.site.register([Author, DiscordMessage, Invoice, Order, Poll], SnowflakeAdmin)
