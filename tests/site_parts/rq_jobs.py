import os

import django

from django_snowflake import next_id

django.setup()


def issue():
    return os.getpid(), next_id()
