import os

import django
from celery import Celery

from django_snowflake import next_id, next_ids

app = Celery("tasks", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
if "WORKER" in os.environ:
    django.setup()
    next_id()


@app.task
def issue():
    return os.getpid(), next_ids(5000)
