from django.db import migrations

from django_snowflake.tickets import next_ticket


def draw(apps, schema_editor):
    print("drew", next_ticket("t"))


class Migration(migrations.Migration):
    operations = [migrations.RunPython(draw)]
