"""Helpers for a project's own tests, in which IDs normally come from memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from . import runtime, testruns

__all__ = ["real_workers"]


@contextmanager
def real_workers() -> Iterator[None]:
    """Issue IDs as in production, from a lease or the state file. Also works as a decorator."""
    testruns.real_workers_wanted += 1
    runtime.release()
    try:
        yield
    finally:
        testruns.real_workers_wanted -= 1
        runtime.release()
