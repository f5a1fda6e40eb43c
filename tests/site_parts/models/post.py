from django.db import models

from django_snowflake.models import SnowflakeModel


class Post(SnowflakeModel):
    title = models.CharField(max_length=50, default="")
