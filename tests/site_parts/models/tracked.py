import pghistory
from django.db import models

from django_snowflake.models import SnowflakeModel
from django_snowflake.public import PublicIdField


@pghistory.track()
class Post(SnowflakeModel):
    public_id = PublicIdField("post")
    title = models.CharField(max_length=20)
