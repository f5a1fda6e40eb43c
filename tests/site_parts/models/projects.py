from django.db import models

from django_snowflake.models import SnowflakeModel
from django_snowflake.public import PublicIdField


class Project(SnowflakeModel):
    public_id = PublicIdField("project")
    owner = models.ForeignKey("auth.User", models.CASCADE)


class Task(SnowflakeModel):
    public_id = PublicIdField("task")
    project = models.ForeignKey(Project, models.CASCADE)
    title = models.CharField(max_length=50)
