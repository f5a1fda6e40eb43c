from config.settings import *  # noqa: F403
from config.settings import INSTALLED_APPS, MIDDLEWARE

INSTALLED_APPS = [*INSTALLED_APPS, "django_select2"]
MIDDLEWARE = [*MIDDLEWARE, "django_snowflake.middleware.SnowflakeJSONMiddleware"]
ROOT_URLCONF = "select2_urls"
