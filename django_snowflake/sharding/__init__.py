"""Rows spread over several databases, with each row's logical shard inside its ID."""

from django.db.models.signals import class_prepared

from ..core.errors import ShardError, ShardMismatch
from .keys import shard_for
from .models import ShardedIdField, ShardedModel, prepare_model
from .operations import CreateShardFunctions
from .queryset import ShardedQuerySet
from .routers import ShardRouter

# AppConfig.ready() would be too late: the models are made before it runs.
class_prepared.connect(prepare_model)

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
