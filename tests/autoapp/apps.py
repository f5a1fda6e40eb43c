from django.apps import AppConfig


class AutoAppConfig(AppConfig):
    name = "tests.autoapp"
    default_auto_field = "django_snowflake.fields.SnowflakeAutoField"
