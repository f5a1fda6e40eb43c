from typing import Any

from rest_framework import mixins, serializers, viewsets

from django_snowflake.rest_framework import (
    SnowflakeCreatedAtField,
    SnowflakeCursorPagination,
    SnowflakeModelSerializer,
    SnowflakeRangeFilter,
)

from .models import Comment, Post, Tag


class TagSerializer(SnowflakeModelSerializer):
    class Meta:
        model = Tag
        fields = ["id", "name"]


class CommentSerializer(SnowflakeModelSerializer):
    class Meta:
        model = Comment
        fields = ["id", "post", "text"]


class PostSerializer(SnowflakeModelSerializer):
    author_name = serializers.CharField(source="author.username", read_only=True, default=None)
    created_at = SnowflakeCreatedAtField()
    comments = CommentSerializer(many=True, read_only=True)

    class Meta:
        model = Post
        fields = ["id", "created_at", "author", "author_name", "text", "tags", "comments"]
        read_only_fields = ["author"]


class BoardViewSet(mixins.CreateModelMixin, viewsets.ReadOnlyModelViewSet):
    """Anybody may read and add."""


class TagViewSet(BoardViewSet):
    queryset = Tag.objects.all()
    serializer_class = TagSerializer


class PagedViewSet(BoardViewSet):
    """Newest first. Narrow the list with ?since_id= and ?max_id=."""

    pagination_class = SnowflakeCursorPagination
    filter_backends = [SnowflakeRangeFilter]


class CommentViewSet(PagedViewSet):
    queryset = Comment.objects.all()
    serializer_class = CommentSerializer


class PostViewSet(PagedViewSet):
    queryset = Post.objects.select_related("author").prefetch_related("tags", "comments")
    serializer_class = PostSerializer

    def perform_create(self, serializer: Any) -> None:
        user = self.request.user
        serializer.save(author=user if user.is_authenticated else None)
