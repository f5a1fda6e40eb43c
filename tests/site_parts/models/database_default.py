from django.db import models

from django_snowflake.fields import SnowflakeField
from django_snowflake.models import SnowflakeModel
from django_snowflake.postgres import NextId


class Post(SnowflakeModel):
    id = SnowflakeField(db_default=NextId())
    title = models.CharField(max_length=50, default="")
