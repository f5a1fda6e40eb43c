"""A site whose database has an ID function."""

from django.db import migrations, models

from django_snowflake.fields import SnowflakeField
from django_snowflake.postgres import CreateIdFunction, NextId

CREATE_POST = migrations.CreateModel(
    "Post",
    [
        ("id", SnowflakeField(db_default=NextId(), serialize=False)),
        ("title", models.CharField(max_length=50, default="")),
    ],
)


def install(site, **arguments):
    site.models("database_default")
    site.migration("0001_initial", CreateIdFunction(**arguments or {"worker_id": 7}), CREATE_POST)
    site.manage("migrate")
