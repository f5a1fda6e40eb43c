"""Imports every module and issues an ID, with what only POSIX has taken away."""

import importlib
import mmap
import os
import pkgutil
import sys
import types

import django
import django.contrib.admin
import django.core.management.base
from django.conf import settings

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}
settings.configure(DATABASES={"default": database}, INSTALLED_APPS=["django_snowflake"])
del os.fork, os.register_at_fork, os.O_DIRECTORY, os.pread, os.pwrite, os.getuid
del mmap.MAP_PRIVATE
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
real, sys.platform = sys.platform, "win32"
django_snowflake = importlib.import_module("django_snowflake")
sys.platform = real
django_snowflake.core.forks.sys = types.SimpleNamespace(platform="win32")
django.setup()
for module in pkgutil.walk_packages(django_snowflake.__path__, "django_snowflake."):
    if "adapters" not in module.name and "rest_framework" not in module.name:
        __import__(module.name)
print(django_snowflake.next_id())
