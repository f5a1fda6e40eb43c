"""Finding the shard that a key or a column names, and the database that holds it."""

from hashlib import blake2b
from typing import Any
from uuid import UUID

from django.core.exceptions import ImproperlyConfigured

from .. import conf
from ..core.layout import bits_of
from ..core.text import as_integer
from ..orm.early import LazyId
from ..orm.fields import AnyField, IdField
from ..orm.paths import ModelOrInstance, id_field, is_model


def shard_map() -> tuple[str, ...]:
    """Return the database alias of each logical shard."""
    if shards := conf.get().shards:
        return shards
    raise ImproperlyConfigured('Sharding needs SNOWFLAKE["SHARDS"], such as {"0-999": "default"}.')


def databases() -> list[str]:
    return list(dict.fromkeys(shard_map()))


def shards_of(alias: str) -> frozenset[int]:
    return conf.get().shards_by_database.get(alias, frozenset())


def shard_for(key: int | str | UUID) -> int:
    """Return the shard of a shard key. Stored rows depend on this rule, so it never changes."""
    if (number := as_integer(key)) is not None:
        key = number
    elif not isinstance(key, str | UUID):
        raise TypeError(f"A shard key is an integer, text or a UUID, not {type(key).__name__}.")
    # A larger integer is likely a snowflake, whose low bits are far from evenly spread.
    if not isinstance(key, int) or key >= 2**40:
        key = int.from_bytes(blake2b(str(key).encode(), digest_size=8).digest())
    return key % len(shard_map())


def is_sharded_id(field: object) -> bool:
    return isinstance(field, IdField) and field.sharded


def sharded_id(model: ModelOrInstance) -> Any:
    """Return the model's ShardedIdField, or None."""
    return next(filter(is_sharded_id, model._meta.fields), None)


def owner_of(model: ModelOrInstance) -> ModelOrInstance:
    """Return the model itself or, for a many-to-many table, the model with that field."""
    owner = model._meta.auto_created
    return model if isinstance(owner, bool) else owner


def is_sharded(model: Any) -> bool:
    return is_model(model) and sharded_id(owner_of(model)) is not None


def names_shard(field: AnyField) -> bool:
    """Return True if the field is a sharded ID or a shard key, so that its value names a shard."""
    if is_sharded_id(id_field(field)):
        return True
    own = sharded_id(field.model)
    return own is not None and own.key_field == field


def shard_in(field: AnyField, value: object) -> int | None:
    """Return the shard that a value of such a field names, or None if no row can hold the value."""
    if isinstance(value, LazyId) or value is None:
        return None
    value = field.get_prep_value(value)
    if isinstance(value, float | bool):
        return None
    target: Any = id_field(field)
    if is_sharded_id(target):
        return bits_of(target.layout).part("shard", value)
    return shard_for(value)
