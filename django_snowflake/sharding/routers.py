"""Choosing the database for a sharded model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model

from ..core.errors import ShardError
from .guards import named_shards
from .keys import databases, is_sharded, shard_in, shard_map, sharded_id

# The admin asks for "the" database of a model. This is the answer while one of its views runs.
admin_database: ContextVar[str | None] = ContextVar("admin_database", default=None)
# A database that is about to get its first shard, while it is being migrated.
joining_database: ContextVar[str | None] = ContextVar("joining_database", default=None)


class Unrouted(str):
    """An alias that raises when it is looked up.

    A router cannot raise instead: Django also asks it while an instance is being built.
    """

    __slots__ = ()

    def __hash__(self) -> int:
        raise ShardError(str(self))


def unrouted(model: type[Model]) -> str:
    return admin_database.get() or Unrouted(
        f"This use of {model._meta.label} names no shard. Set or filter by its ID or shard key, "
        "or read every shard with across_shards()."
    )


def _keyed_by(model: type[Model], owner: object) -> int | None:
    """Return the shard of the rows that have an unsharded instance as their shard key."""
    own = sharded_id(model)
    links = [
        f for f in model._meta.fields if f.related_model and isinstance(owner, f.related_model)
    ]
    if own is None or links != [own.key_field]:
        return None
    return shard_in(own.key_field, getattr(owner, own.key_field.target_field.attname))


class ShardRouter:
    """Sends sharded models to their shards, and keeps other models off the shards' databases."""

    def db_for_read(
        self, model: type[Model], *, instance: Model | None = None, **hints: object
    ) -> str | None:
        from_shard = instance is not None and is_sharded(instance)
        if not is_sharded(model):  # Django would otherwise look beside the instance.
            return DEFAULT_DB_ALIAS if from_shard else None
        if instance is not None and from_shard:
            shard = next(iter(named_shards(instance).values()), None)
        else:
            shard = _keyed_by(model, instance)
        if shard is None or shard >= len(shard_map()):
            return unrouted(model)
        return shard_map()[shard]

    db_for_write = db_for_read

    def allow_relation(self, first: Model, second: Model, **hints: object) -> bool | None:
        # clean() and save() refuse a relation across shards. Refusing it here would crash a form.
        return True if is_sharded(first) or is_sharded(second) else None

    def allow_migrate(
        self, db: str, app_label: str, model_name: str | None = None, **hints: Any
    ) -> bool | None:
        models = [hints["model"]] if "model" in hints else []
        with suppress(LookupError):  # Today's model counts, unless it has been deleted.
            app = apps.get_app_config(app_label)
            models = [app.get_model(model_name)] if model_name else list(app.get_models())
        has_shards = db in databases() or db == joining_database.get()
        if any(map(is_sharded, models)):
            return has_shards if model_name else None
        return False if db != DEFAULT_DB_ALIAS and has_shards else None


# While this is set, exists() asks each database if its query names no shard.
checking_uniqueness = ContextVar("checking_uniqueness", default=False)


@contextmanager
def set_to(variable: ContextVar[Any], value: object) -> Iterator[None]:
    """Give a context variable a value until the block ends."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def validates_shard(validator: Any) -> bool:
    return is_sharded(getattr(validator.queryset, "model", None))


def validate_everywhere(original: Callable[..., None], /, *args: object, **kwargs: object) -> None:
    with set_to(checking_uniqueness, True):
        original(*args, **kwargs)
