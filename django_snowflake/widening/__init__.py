"""The work behind `manage.py snowflake widen`, which docs/how-to/widen.md describes."""
