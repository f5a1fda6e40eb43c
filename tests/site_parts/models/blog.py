"""A project with every kind of relation. The setting BLOG chooses the stage of its adoption."""

from django.conf import settings
from django.contrib.contenttypes.fields import GenericForeignKey
from django.db import models

from django_snowflake.fields import SnowflakeField
from django_snowflake.models import SnowflakeModel

Base = SnowflakeModel if settings.BLOG["early"] else models.Model
OBJECT_IDS = {
    "big": models.BigIntegerField(),
    "small": models.IntegerField(),
    "short": models.CharField(max_length=16),
    "text": models.CharField(max_length=40),
}


class Tag(Base):
    pass


class Post(Base):
    written = models.DateTimeField(null=True)
    title = models.CharField(max_length=20, default="")
    parent = models.ForeignKey("self", models.CASCADE, null=True)
    tags = models.ManyToManyField(Tag)
    if settings.BLOG["code"] is not None:
        code = SnowflakeField(primary_key=False, **settings.BLOG["code"])


class Poll(Post):
    pass


class Vote(models.Model):
    poll = models.ForeignKey(Poll, models.CASCADE)
    post_number = models.BigIntegerField()


class Like(models.Model):
    content_type = models.ForeignKey("contenttypes.ContentType", models.CASCADE)
    object_id = OBJECT_IDS[settings.BLOG["object_id"]]
    target = GenericForeignKey()
