from django.db import models

from django_snowflake.sharding import ShardedModel


class Photo(ShardedModel):
    user_id = models.BigIntegerField(db_index=True)
    caption = models.CharField(max_length=280)

    shard_key = "user_id"

    def __str__(self) -> str:
        return self.caption


class Like(ShardedModel):
    photo = models.ForeignKey(Photo, models.CASCADE, related_name="likes")
    name = models.CharField(max_length=50)

    shard_key = "photo"  # A like lives with its photo.

    def __str__(self) -> str:
        return self.name
