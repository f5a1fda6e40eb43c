from django.db import models

from django_snowflake.fields import SnowflakeAutoField
from django_snowflake.postgres import NextId
from django_snowflake.public import PublicIdField
from django_snowflake.tickets import TicketField


class Post(models.Model):
    public_id = PublicIdField("post")
    number = TicketField()


class Note(models.Model):
    id = SnowflakeAutoField(db_default=NextId())
    post = models.ForeignKey(Post, models.CASCADE, null=True)
