from django.db import migrations, models

import django_snowflake.fields


class Migration(migrations.Migration):
    dependencies = [
        ("board", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Note",
            fields=[
                (
                    "id",
                    django_snowflake.fields.SnowflakeField(
                        primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.CharField(max_length=280)),
            ],
            options={
                "abstract": False,
            },
        ),
    ]
