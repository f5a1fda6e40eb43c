"""Issues IDs where time.monotonic() moves in steps of 15.6 ms, as on Windows before Python 3.13."""

import importlib
import sys
import time
from types import SimpleNamespace

from django.conf import settings

time.monotonic = lambda: time.perf_counter() // 0.0156 * 0.0156
time.get_clock_info = lambda name: SimpleNamespace(resolution=0.0156)
database = {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{sys.argv[1]}/db"}
settings.configure(DATABASES={"default": database})
importlib.import_module("django").setup()
snowflake = importlib.import_module("django_snowflake")
ids = [time.sleep(0.002) or snowflake.next_id() for _ in range(50)]
print(len({snowflake.decode(id_).created_at for id_ in ids}))
