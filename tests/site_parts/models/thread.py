from django.db import models

from django_snowflake.models import SnowflakeModel


class Post(SnowflakeModel):
    parent = models.ForeignKey("self", models.CASCADE)
