"""Refusing every write that would put a row, or one related to it, outside its shard."""

from collections.abc import Mapping
from copy import copy
from itertools import chain
from typing import Any

from django.db.models import Model
from django.utils.translation import gettext as _

from ..core.errors import ShardError, ShardMismatch
from ..orm.fields import AnyField
from ..orm.paths import field_at, unique_field_sets
from .keys import is_sharded, names_shard, shard_in, shard_map, sharded_id


def named_shards(instance: Model) -> dict[AnyField, int]:
    """Return the shard that each of an instance's fields names, its own ID first."""
    fields = sorted(instance._meta.concrete_fields, key=lambda field: not field.primary_key)
    shards = {f: shard_in(f, instance.__dict__.get(f.attname)) for f in fields if names_shard(f)}
    return {field: shard for field, shard in shards.items() if shard is not None}


def mismatch(field: AnyField, named: int | None, own: int) -> ShardMismatch:
    message = _(
        "%(field)s names shard %(named)s, but this %(model)s is on shard %(own)s. A row never "
        "changes shard, and is related only to rows on its own. Create a new row there instead."
    )
    model = field.model._meta.verbose_name
    return ShardMismatch(
        message % {"field": field.name, "named": named, "model": model, "own": own}
    )


def only_shard(instance: Model) -> int | None:
    shards = named_shards(instance)
    own = next(iter(shards.values()), None)
    for field, shard in shards.items():
        if own is not None and shard != own:
            raise mismatch(field, shard, own)
    return own


def home(instance: Model, using: str | None = None) -> str:
    """Return the database in which to write an instance. It has to be `using`, if given."""
    shard, key, aliases = only_shard(instance), sharded_id(type(instance)), shard_map()
    keyless = key and instance.__dict__.get(key.key_field.attname, "deferred") is None
    if shard is None or keyless:
        raise ShardError(
            f"This {instance._meta.label} has no shard. Set its shard key"
            f"{f', {key.shard_key},' if key else ''} before saving it."
        )
    if shard >= len(aliases):
        raise ShardMismatch(f"There is no shard {shard}: the last is {len(aliases) - 1}.")
    if using not in (None, aliases[shard]):
        raise ShardError(
            f"Shard {shard} is in the database {aliases[shard]!r}, not {using!r}. Name that "
            "one or none, and have ShardRouter in DATABASE_ROUTERS."
        )
    return aliases[shard]


def before_save(sender: type[Model], instance: Model, using: str, **kwargs: object) -> None:
    # Django knows a sender by its id(), which another model can have once a migration's is freed.
    if is_sharded(sender):
        home(instance, using)


def check_insert(query: Any, alias: str) -> None:
    for row in query.objs:
        home(row, alias)
    updated = [field.name for field in query.update_fields if names_shard(field)]
    if not updated:
        return
    # MySQL cannot be told which conflicts to update on, so there it is any of them.
    for fields in [query.unique_fields] if query.unique_fields else unique_field_sets(query.model):
        if not any(names_shard(field) and not field.null for field in fields):
            raise ShardMismatch(
                f"A conflict on {', '.join(field.name for field in fields)} can be with a row of "
                f"another shard, which would then get this shard's {updated[0]}. Leave that out "
                "of update_fields, or include the shard key in the unique constraint."
            )


def check_update(query: Any, shards: set[int] | None) -> None:
    """Raise if an UPDATE of rows of these shards, or of any, could name another shard in one."""
    for field, _model, value in chain(query.values, *query.related_updates.values()):
        if not names_shard(field) or (value is None and field.null):
            continue
        raw = value.prepare_database_save(field) if isinstance(value, Model) else value
        named = None if hasattr(raw, "resolve_expression") else shard_in(field, raw)
        if shards is None or not shards <= {named}:
            raise ShardMismatch(
                f"Updating {field.name} could take rows out of their shard. Filter by rows of the "
                "shard that the new value names, or create new rows instead."
            )


def check_values(instance: Model, values: Mapping[str, Any]) -> None:
    """Raise ShardMismatch if saving these values, links included, would cross shards."""
    changed, links = copy(instance), []
    for name, value in values.items():
        field = field_at(instance, name) or field_at(instance, name.removesuffix("_set"))
        if field and (field.many_to_many or field.one_to_many):
            links += [row for row in value if isinstance(row, Model) and is_sharded(row)]
        elif field and field.concrete and not isinstance(value, Mapping):
            is_row = isinstance(value, Model)
            vars(changed)[field.attname] = (
                getattr(value, field.target_field.attname) if is_row else value
            )
    own = only_shard(changed)
    for row in links if own is not None else ():
        other = shard_in(row._meta.pk, row.pk)
        if other != own:
            message = _(
                "%(id)s is on shard %(other)s, but this %(model)s is on shard %(own)s. Link "
                "only rows of one shard."
            )
            kind = instance._meta.verbose_name
            raise ShardMismatch(message % {"id": row.pk, "other": other, "model": kind, "own": own})
