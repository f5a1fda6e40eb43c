"""Imported before django_snowflake is, so that this handler runs after its handlers."""

import atexit
import sys

atexit.register(lambda: print("last", sys.modules["django_snowflake"].next_id()))
