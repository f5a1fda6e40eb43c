from django.conf import settings
from django.db import models

from django_snowflake.fields import SnowflakeAutoField, SnowflakeField
from django_snowflake.postgres import NextId

KEY = {"auto": SnowflakeAutoField, "early": SnowflakeField}[settings.KEY]


class Post(models.Model):
    id = KEY(db_default=NextId()) if settings.HAS_DEFAULT else KEY()
    title = models.CharField(max_length=50, default="")
