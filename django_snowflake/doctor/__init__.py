"""The examination behind `manage.py snowflake doctor`."""
