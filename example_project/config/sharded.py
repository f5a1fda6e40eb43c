"""The same project with the app `photos`, whose rows are spread over two more databases.

README.md has the steps to run it.
"""

import dj_database_url

from .settings import *  # noqa: F403
from .settings import BASE_DIR, INSTALLED_APPS, SNOWFLAKE

INSTALLED_APPS = [*INSTALLED_APPS, "photos"]

# The layout differs from that of settings.py, so the default database is another one too.
DATABASES = {
    name: dj_database_url.config(f"{name.upper()}_URL", f"sqlite:///{BASE_DIR}/{name}.sqlite3")
    for name in ("default", "east", "west")
}
DATABASE_ROUTERS = ["django_snowflake.sharding.ShardRouter"]
SNOWFLAKE = SNOWFLAKE | {"LAYOUT": "sharded", "SHARDS": {"0-999": "east", "1000-1999": "west"}}
