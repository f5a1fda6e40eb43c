"""From a shard key to its logical shard, and from there to a database."""

from hashlib import blake2b
from uuid import UUID

from django.core.exceptions import ImproperlyConfigured

from .. import conf
from ..core.text import as_integer


def shard_map() -> tuple[str, ...]:
    """The database alias of each logical shard."""
    if shards := conf.get().shards:
        return shards
    raise ImproperlyConfigured('Sharding needs SNOWFLAKE["SHARDS"], such as {"0-999": "default"}.')


def databases() -> list[str]:
    return list(dict.fromkeys(shard_map()))


def shards_of(alias: str) -> frozenset[int]:
    return conf.get().shards_by_database.get(alias, frozenset())


def shard_for(key: int | str | UUID) -> int:
    """The logical shard of a shard key. Stored rows depend on this rule, so it never changes."""
    if (number := as_integer(key)) is not None:
        key = number
    elif not isinstance(key, str | UUID):
        raise TypeError(f"A shard key is an integer, text or a UUID, not {type(key).__name__}.")
    # A larger integer is likely a snowflake, whose low bits are far from evenly spread.
    if not isinstance(key, int) or key >= 2**40:
        key = int.from_bytes(blake2b(str(key).encode(), digest_size=8).digest())
    return key % len(shard_map())
