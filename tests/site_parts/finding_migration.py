from django.db import migrations


def find_the_large_value(apps, editor):
    assert apps.get_model("app", "Note").objects.filter(target=2**60).exists()


class Migration(migrations.Migration):
    dependencies = [("app", "0001_initial")]
    operations = [migrations.RunPython(find_the_large_value)]
