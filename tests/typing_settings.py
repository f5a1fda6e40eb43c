"""The least that django-stubs needs in order to check the package."""

INSTALLED_APPS = ["django.contrib.contenttypes", "django_snowflake"]
