from django.db import models
from taggit.managers import TaggableManager

from django_snowflake.models import SnowflakeModel


class Post(SnowflakeModel):
    tags = TaggableManager()


class Note(models.Model):
    post = models.ForeignKey(Post, models.CASCADE)
    tags = TaggableManager()
