import django.db.models.deletion
import django.db.models.manager
from django.db import migrations, models

import django_snowflake.sharding


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Photo",
            fields=[
                (
                    "id",
                    django_snowflake.sharding.ShardedIdField(
                        primary_key=True, serialize=False, shard_key="user_id", verbose_name="ID"
                    ),
                ),
                ("user_id", models.BigIntegerField(db_index=True)),
                ("caption", models.CharField(max_length=280)),
            ],
            options={
                "abstract": False,
                "base_manager_name": "_unfiltered",
            },
            managers=[
                ("objects", django.db.models.manager.Manager()),
                ("_unfiltered", django.db.models.manager.Manager()),
            ],
        ),
        migrations.CreateModel(
            name="Like",
            fields=[
                (
                    "id",
                    django_snowflake.sharding.ShardedIdField(
                        primary_key=True, serialize=False, shard_key="photo", verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=50)),
                (
                    "photo",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="likes",
                        to="photos.photo",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "_unfiltered",
            },
            managers=[
                ("objects", django.db.models.manager.Manager()),
                ("_unfiltered", django.db.models.manager.Manager()),
            ],
        ),
    ]
