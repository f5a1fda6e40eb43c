from django.db import models

from django_snowflake.models import SnowflakeModel
from django_snowflake.sharding import ShardedModel


class Plain(SnowflakeModel):
    pass


class Keyless(ShardedModel):
    pass


class Account(ShardedModel):
    name = models.CharField(max_length=20, unique=True)
    email = models.EmailField(unique=True)
    plain = models.ForeignKey(Plain, models.CASCADE, related_name="+")
    many = models.ManyToManyField(Plain)
    boss = models.ForeignKey("self", models.CASCADE, to_field="name")
    shard_key = "name"
