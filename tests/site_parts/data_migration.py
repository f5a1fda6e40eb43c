from django.db import migrations


def add(apps, schema_editor):
    model = apps.get_model("app", "Post")
    model.objects.create()
    model.objects.bulk_create([model(), model()])


class Migration(migrations.Migration):
    dependencies = [("app", "0001_initial")]
    operations = [migrations.RunPython(add)]
