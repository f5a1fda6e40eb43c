from django.db import models

from django_snowflake.models import SnowflakeModel


class Post(SnowflakeModel):
    written = models.DateTimeField()


class Comment(SnowflakeModel):
    post = models.ForeignKey(Post, models.CASCADE)
