from django.contrib.contenttypes.fields import GenericForeignKey
from django.db import models
from taggit.managers import TaggableManager

from django_snowflake.models import SnowflakeModel


class Post(SnowflakeModel):
    tags = TaggableManager()


class Like(models.Model):
    content_type = models.ForeignKey("contenttypes.ContentType", models.CASCADE)
    object_id = models.PositiveIntegerField()
    target = GenericForeignKey()
