from django.db import models

from django_snowflake.public import PublicIdField
from django_snowflake.sharding import ShardedIdField, ShardedModel
from django_snowflake.tickets import TicketField


class Owned(ShardedModel):
    user_id = models.BigIntegerField()
    shard_key = "user_id"

    class Meta:
        abstract = True


class Album(Owned):
    pass


class Team(models.Model):
    pass


class Photo(Owned):
    title = models.CharField(max_length=20, default="", blank=True)
    albums = models.ManyToManyField(Album, blank=True)
    team = models.ForeignKey(Team, models.DO_NOTHING, db_constraint=False, null=True, blank=True)


class Video(Photo):
    pass


class Comment(ShardedModel):
    photo = models.ForeignKey(Photo, models.CASCADE, related_name="comments")
    quoted = models.ForeignKey("self", models.SET_NULL, null=True, blank=True)
    text = models.CharField(max_length=20, default="")
    shard_key = "photo"


class Report(models.Model):
    photo = models.ForeignKey(Photo, models.DO_NOTHING, db_constraint=False)


class Notice(ShardedModel):
    team = models.ForeignKey(Team, models.DO_NOTHING, db_constraint=False)
    shard_key = "team"


class Invoice(Owned):
    public_id = PublicIdField("invoice")
    number = TicketField()
    code = models.CharField(max_length=20, unique=True)


class PlainPhoto(models.Model):
    """With the next, an unsharded twin of Photo and Comment."""

    user_id = models.BigIntegerField()
    title = models.CharField(max_length=20)


class PlainComment(models.Model):
    photo = models.ForeignKey(PlainPhoto, models.CASCADE, related_name="comments")
    text = models.CharField(max_length=20)


class Profile(ShardedModel):
    """Its primary key is its shard key, and no ID."""

    id = ShardedIdField(primary_key=False)
    user_id = models.BigIntegerField(primary_key=True)
    shard_key = "user_id"
