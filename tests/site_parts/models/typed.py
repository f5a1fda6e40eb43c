from typing import assert_type

from django.db import models

from django_snowflake import DecodedId, next_id, next_ids
from django_snowflake.fields import SnowflakeAutoField, SnowflakeField
from django_snowflake.models import SnowflakeModel, assign_ids
from django_snowflake.tickets import TicketField


class Post(SnowflakeModel):
    number = TicketField()
    code = SnowflakeField(primary_key=False, null=True)


class Comment(SnowflakeModel):
    post = models.ForeignKey(Post, models.CASCADE)


class Like(models.Model):
    id = SnowflakeAutoField()


def use(comment: Comment) -> None:
    assert_type(Post().id, int)
    assert_type(Post.objects.get(id=1).pk, int)
    assert_type(comment.post_id, int)
    assert_type(comment.post.number, int)
    assert_type(comment.post.code, int | None)
    assert_type(comment.decoded_id, DecodedId | None)
    assert_type(next_id(), int)
    assert_type(next_ids(2), list[int])
    Post.objects.filter(id__created_at__year=2026, id__worker_id=3)
    assert_type(assign_ids([Like()])[0].id, int)
