"""Which models are sharded, and which of their columns tell a row's shard."""

from typing import Any

from ..core.layout import bits_of
from ..orm.base import AnyField, IdField
from ..orm.early import LazyId
from ..orm.paths import ModelOrInstance, field_at, id_field
from .keys import shard_for


def is_sharded_id(field: object) -> bool:
    return isinstance(field, IdField) and field.sharded


def sharded_id(model: ModelOrInstance) -> Any:
    """The model's ShardedIdField, or None."""
    return next(filter(is_sharded_id, model._meta.fields), None)


def owner_of(model: ModelOrInstance) -> ModelOrInstance:
    """The model itself or, for the table of a many-to-many field, the model with that field."""
    owner = model._meta.auto_created
    return model if isinstance(owner, bool) else owner


def is_sharded(model: ModelOrInstance) -> bool:
    return sharded_id(owner_of(model)) is not None


def names_shard(field: AnyField) -> bool:
    """Whether a value of this field tells the shard: it is a sharded ID or a shard key."""
    if is_sharded_id(id_field(field)):
        return True
    own = sharded_id(field.model)
    return own is not None and own.key_field == field


def shard_in(field: AnyField, value: object) -> int | None:
    """The shard that a value of such a field names, or None if no row can hold the value."""
    if isinstance(value, LazyId) or value is None:
        return None
    value = field.get_prep_value(value)
    if isinstance(value, float | bool):
        return None
    target: Any = id_field(field)
    if is_sharded_id(target):
        return bits_of(target.layout).part("shard", value)
    return shard_for(value)


def unique_field_sets(model: ModelOrInstance) -> list[list[AnyField]]:
    """Return the fields of each unique constraint of a model's own table."""
    options = (model._meta.concrete_model or model)._meta
    names = [
        *([field.name] for field in options.local_fields if field.unique),
        *options.unique_together,
        *(constraint.fields for constraint in options.total_unique_constraints),
    ]
    return [[field for name in each if (field := field_at(model, name))] for each in names]
