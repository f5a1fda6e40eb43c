"""Validating a unique column whose rows are in several databases."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .columns import is_sharded

checking_uniqueness = ContextVar("checking_uniqueness", default=False)


@contextmanager
def in_every_database() -> Iterator[None]:
    """Lets exists() ask each database, for a query that names no shard."""
    token = checking_uniqueness.set(True)
    try:
        yield
    finally:
        checking_uniqueness.reset(token)


def validates_shard(validator: Any) -> bool:
    model = getattr(validator.queryset, "model", None)
    return model is not None and is_sharded(model)


def validate_everywhere(original: Callable[..., None], /, *args: object, **kwargs: object) -> None:
    with in_every_database():
        original(*args, **kwargs)
