"""Helpers for a project's own tests, in which IDs normally come from memory."""

import re
from base64 import urlsafe_b64decode
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from urllib.parse import unquote

from django.db.models import Model
from django.http import HttpResponse
from django.test.utils import TestContextDecorator

from . import runtime
from .core.errors import SnowflakeError
from .core.text import to_base32
from .workers import memory

__all__ = ["assert_no_raw_keys", "real_workers", "repeatable_ids"]


@contextmanager
def real_workers() -> Iterator[None]:
    """Issue IDs as in production, from a lease or the state file. Also works as a decorator."""
    memory.real_workers_wanted += 1
    runtime.release()
    try:
        yield
    finally:
        memory.real_workers_wanted -= 1
        runtime.release()


def repeatable_ids() -> TestContextDecorator:
    """Issue the same IDs and tickets on each run. A context manager, or a decorator of tests."""
    return _Repeating()


class _Repeating(TestContextDecorator):
    def enable(self) -> None:
        if not memory.under_test():
            raise SnowflakeError(
                "repeatable_ids() issues IDs that have been issued before, so it works only in a "
                "test run, and not inside real_workers()."
            )
        self._before = memory.repeating, memory.tickets
        if memory.repeating is None:  # A block inside another goes on counting.
            memory.repeating, memory.tickets = count(), Counter()
            runtime.release()

    def disable(self) -> None:
        memory.repeating, before = self._before
        memory.tickets |= before
        runtime.release()


def assert_no_raw_keys(response: HttpResponse, rows: Iterable[Model]) -> None:
    """Fail if the body or a header holds the key of one of these rows, even in base 32 or 64."""
    rows = list(rows)
    if not rows:
        raise ValueError("Give the rows whose keys to look for. With none, this could not fail.")
    headers = [value for name, value in response.items() if name != "Content-Length"]
    text = unquote("\n".join([response.text, *headers, response.cookies.output()]))
    for word in re.findall(r"[\w-]{4,}", text, re.ASCII):
        with suppress(ValueError):
            text += "\n" + urlsafe_b64decode(word + "==").decode()
    for row in rows:
        digits = "[,.]?".join(str(row.pk))  # A template may group them.
        edge = r"\d" if row.pk > 10**12 else "[0-9a-z]"  # A short one can be part of a public ID.
        if re.search(f"(?<!{edge}){digits}(?!{edge})|{to_base32(row.pk)}", text, re.IGNORECASE):
            raise AssertionError(f"The response holds {row.pk}, the key of a {row._meta.label}.")
