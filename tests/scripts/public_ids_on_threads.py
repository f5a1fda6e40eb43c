"""Encodes and decodes on eight threads, and prints how many answers were right."""

import sys
from concurrent.futures import ThreadPoolExecutor

from django.conf import settings

from django_snowflake.public import PublicIdField

settings.configure(SNOWFLAKE={"PUBLIC_ID_KEYS": ["k" * 32]})
field = PublicIdField("post")
expected = {key: field.encode(key) for key in range(5000)}


def work(_):
    return sum(field.encode(k) == text and field.decode(text) == k for k, text in expected.items())


sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(8) as threads:
    print(sum(threads.map(work, range(8))))
