from django.contrib.auth.models import AbstractUser

from django_snowflake.models import SnowflakeModel


class User(SnowflakeModel, AbstractUser):
    pass
