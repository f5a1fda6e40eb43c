"""Rows spread over several databases, with each row's logical shard inside its ID."""

from ..core.errors import ShardError, ShardMismatch
from . import checks, guards  # noqa: F401 - Importing them registers them.
from .fields import ShardedIdField
from .keys import shard_for
from .models import ShardedModel
from .operations import CreateShardFunctions
from .queryset import ShardedQuerySet
from .routers import ShardRouter

__all__ = [
    "CreateShardFunctions",
    "ShardError",
    "ShardMismatch",
    "ShardRouter",
    "ShardedIdField",
    "ShardedModel",
    "ShardedQuerySet",
    "shard_for",
]
