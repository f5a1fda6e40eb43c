from django.db import models

from django_snowflake.models import SnowflakeModel


class Post(SnowflakeModel):
    pass


class Comment(SnowflakeModel):
    post = models.ForeignKey(Post, models.CASCADE)
