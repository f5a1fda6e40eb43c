"""Taking 32-bit columns to 64: the setting WIDEN, and `manage.py snowflake widen`."""
