"""System checks of sharded models."""

from collections.abc import Iterator

from django.apps import apps
from django.core import checks
from django.db import models, router

from .. import conf
from ..db.connections import Database
from ..orm.paths import field_at, id_field, unique_field_sets
from .keys import is_sharded, names_shard, sharded_id
from .models import ShardedIdField
from .routers import ShardRouter

_KEY_TYPES = (models.IntegerField, models.CharField, models.TextField, models.UUIDField)


def check_sharding(**kwargs: object) -> list[checks.CheckMessage]:
    everything = apps.get_models()
    sharded = [model for model in everything if is_sharded(model) and not model._meta.proxy]
    if not sharded:
        return []
    return [
        *(checks.Error(*problem, id="django_snowflake.E008") for problem in _setup(sharded)),
        *(error for model in everything for error in _relations(model)),
        *(warning for model in sharded if _has_key(model) for warning in _uniques(model)),
    ]


def _setup(sharded: list[type[models.Model]]) -> Iterator[tuple[str, str]]:
    config, problems = conf.read()
    if not config.shards and not problems:
        yield (
            "Sharded models need shards.",
            'Set SNOWFLAKE["SHARDS"], such as {"0-999": "default"}.',
        )
    if not any(isinstance(each, ShardRouter) for each in router.routers):
        yield (
            "Sharded models need the router.",
            'Add "django_snowflake.sharding.ShardRouter" to DATABASE_ROUTERS.',
        )
    for alias in dict.fromkeys(config.shards):
        if not config.layout.worker_bits and Database(alias).vendor != "postgresql":
            yield (
                f"The layout has no worker bits, so only a PostgreSQL function can issue IDs "
                f"that never collide, and the database {alias!r} is not PostgreSQL.",
                'Set SNOWFLAKE["LAYOUT"] to "sharded".',
            )
    for model in sharded:
        if not _has_key(model):
            yield (
                f"{model._meta.label} has no usable shard key.",
                "Set shard_key to the name of an integer, text or UUID field, or of a foreign "
                "key, which is never NULL.",
            )


def _has_key(model: type[models.Model]) -> bool:
    own = sharded_id(model)
    key = target = own and field_at(own.model, str(own.shard_key))
    while isinstance(target, models.ForeignKey) and not isinstance(target.related_model, str):
        target = target.target_field
    return isinstance(target, _KEY_TYPES) and key is not own and not getattr(key, "null", True)


def _relations(model: type[models.Model]) -> Iterator[checks.CheckMessage]:
    for field in (*model._meta.local_fields, *model._meta.local_many_to_many):
        other = field.related_model
        if other is None or isinstance(other, str) or not (is_sharded(model) or is_sharded(other)):
            continue
        together = is_sharded(model) and is_sharded(other)
        if isinstance(field, models.ManyToManyField):
            through = field.remote_field.through
            sound = together and (not isinstance(through, type) or is_sharded(through))
            hint = "Both models, and a `through` model, have to be sharded."
        elif together:
            sound = isinstance(id_field(field), ShardedIdField)
            hint = "Remove to_field: only an ID tells its row's shard."
        else:
            on_delete = getattr(field.remote_field, "on_delete", None)
            sound = not getattr(field, "db_constraint", False) and on_delete is models.DO_NOTHING
            hint = "Shard both models, or set db_constraint=False and on_delete=DO_NOTHING."
        if not sound:
            message = "This relation could lead from one database to another."
            yield checks.Error(message, hint, field, "django_snowflake.E009")


def _uniques(model: type[models.Model]) -> Iterator[checks.CheckMessage]:
    for fields in unique_field_sets(model):
        if not any(names_shard(field) or getattr(field, "auto", False) for field in fields):
            names = ", ".join(field.name for field in fields)
            yield checks.Warning(
                f"{names} can be kept unique only within each database.",
                "Include the shard key in the constraint.",
                model,
                "django_snowflake.W004",
            )
