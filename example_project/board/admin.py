from django.contrib import admin
from django.contrib.auth.admin import UserAdmin

from django_snowflake.admin import (
    SnowflakeAdmin,
    SnowflakeAdminMixin,
    SnowflakeInlineMixin,
    add_pool_page,
)

from .models import Comment, Note, Post, Tag, User

add_pool_page(admin.site)
admin.site.login_template = "board/login.html"


@admin.register(User)
class BoardUserAdmin(SnowflakeAdminMixin, UserAdmin):
    pass


class CommentInline(SnowflakeInlineMixin, admin.TabularInline):
    model = Comment
    readonly_fields = ["id", "snowflake_created_at"]
    extra = 1


@admin.register(Post)
class PostAdmin(SnowflakeAdmin):
    list_display = ["id", "text", "author"]
    search_fields = ["text"]
    autocomplete_fields = ["author", "tags"]
    inlines = [CommentInline]
    save_as = True


@admin.register(Comment)
class CommentAdmin(SnowflakeAdmin):
    list_display = ["id", "text", "post_id"]
    autocomplete_fields = ["post"]


@admin.register(Tag)
class TagAdmin(SnowflakeAdmin):
    search_fields = ["name"]


@admin.register(Note)
class NoteAdmin(SnowflakeAdmin):
    list_display = ["public_id", "text"]
