from django.db import models

from django_snowflake.models import SnowflakeModel


class Post(SnowflakeModel):
    pass


class Profile(models.Model):
    post = models.OneToOneField("Psot", models.CASCADE, primary_key=True)
