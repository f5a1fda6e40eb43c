from typing import Any

from rest_framework import mixins, renderers, serializers, viewsets

from django_snowflake.rest_framework import (
    SnowflakeCreatedAtField,
    SnowflakeCursorPagination,
    SnowflakeModelSerializer,
    SnowflakeRangeFilter,
)

from .models import Comment, Post, Tag

# DRF's own messages are for developers, and the board shows these to whoever typed.
TEXT = {
    "error_messages": {
        "blank": "Write something besides spaces.",
        "max_length": "That is too long. Keep it to {max_length} characters.",
    }
}


def gone(what: str) -> dict[str, Any]:
    return {"error_messages": {"does_not_exist": f"That {what} has been deleted. Reload the page."}}


class TagSerializer(SnowflakeModelSerializer):
    class Meta:
        model = Tag
        fields = ["id", "name"]


class CommentSerializer(SnowflakeModelSerializer):
    class Meta:
        model = Comment
        fields = ["id", "post", "text"]
        extra_kwargs = {"text": TEXT, "post": gone("post")}


class PostSerializer(SnowflakeModelSerializer):
    author_name = serializers.CharField(source="author.username", read_only=True, default=None)
    created_at = SnowflakeCreatedAtField()
    tag_names = serializers.StringRelatedField(source="tags", many=True, read_only=True)
    comments = CommentSerializer(many=True, read_only=True)

    class Meta:
        model = Post
        fields = [
            "id",
            "created_at",
            "author",
            "author_name",
            "text",
            "tags",
            "tag_names",
            "comments",
        ]
        read_only_fields = ["author"]
        extra_kwargs = {"text": TEXT, "tags": gone("tag")}


class BrowsableRenderer(renderers.BrowsableAPIRenderer):
    def get_filter_form(self, data: Any, view: Any, request: Any) -> Any:
        """Offer the filters beside an error too, so that a bad value can be corrected."""
        is_error = view.action == "list" and "results" not in data and isinstance(data, dict)
        return super().get_filter_form({"results": []} if is_error else data, view, request)

    def render(self, *args: Any, **kwargs: Any) -> Any:
        # The page repeats what was sent, and half of a surrogate pair has no form in UTF-8.
        return super().render(*args, **kwargs).encode(errors="replace")


class AsciiRenderer(renderers.JSONRenderer):
    ensure_ascii = True  # An error message can repeat such text too.


class BoardViewSet(mixins.CreateModelMixin, viewsets.ReadOnlyModelViewSet):
    """Anybody may read and add."""

    renderer_classes = [AsciiRenderer, BrowsableRenderer]


class TagViewSet(BoardViewSet):
    queryset = Tag.objects.all()
    serializer_class = TagSerializer


class PagedViewSet(BoardViewSet):
    pagination_class = SnowflakeCursorPagination
    filter_backends = [SnowflakeRangeFilter]

    def get_view_description(self, html: bool = False) -> str:
        return "Newest first. Narrow the list with ?since_id= and ?max_id=."


class CommentViewSet(PagedViewSet):
    queryset = Comment.objects.all()
    serializer_class = CommentSerializer


class PostViewSet(PagedViewSet):
    queryset = Post.objects.select_related("author").prefetch_related("tags", "comments")
    serializer_class = PostSerializer

    def perform_create(self, serializer: Any) -> None:
        user = self.request.user
        serializer.save(author=user if user.is_authenticated else None)
