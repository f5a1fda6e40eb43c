import os

from tests.support.servers import MariaDB, MySQL, find_program

SECRET_KEY = "test"
PUBLIC_ID_KEY = "example-secret-for-tests-only-0123456789"
SNOWFLAKE = {"PUBLIC_ID_KEYS": [PUBLIC_ID_KEY]}
USE_TZ = True
TIME_ZONE = "UTC"
ROOT_URLCONF = "tests.testapp.urls"
STATIC_URL = "/static/"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

# conftest.py starts the servers, fills in their addresses, and steers the router.
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
if os.environ.get("DATABASE_URL") or find_program("initdb"):
    DATABASES["postgresql"] = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}
if MariaDB.installed():
    DATABASES["mariadb"] = {"ENGINE": "django.db.backends.mysql", "NAME": "mysql"}
if MySQL.installed():
    DATABASES["mysql"] = {"ENGINE": "django.db.backends.mysql", "NAME": "mysql"}
DATABASE_ROUTERS = ["tests.support.router.Router"]

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django_filters",
    "drf_spectacular",
    "rest_framework",
    "simple_history",
    "taggit",
    "django_snowflake",
    "tests.autoapp",
    "tests.publicapp",
    "tests.testapp",
]
REST_FRAMEWORK = {
    "DEFAULT_SCHEMA_CLASS": "django_snowflake.rest_framework.openapi.SnowflakeAutoSchema",
}
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django_snowflake.middleware.SnowflakeJSONMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]


class NoMigrations(dict):
    def __contains__(self, app):
        return True

    def __missing__(self, app):
        return None


MIGRATION_MODULES = NoMigrations()
