from django.db import models

from django_snowflake.fields import SnowflakeAutoField
from django_snowflake.models import SnowflakeModel
from django_snowflake.tickets import TicketField


class Post(SnowflakeModel):
    pass


class Note(models.Model):
    id = SnowflakeAutoField()


class Order(models.Model):
    number = TicketField()
