"""dumpdata and loaddata work on one database, and would pass over sharded rows in silence."""

from collections.abc import Callable
from typing import Any

from django.apps import apps
from django.core.management.commands import dumpdata, loaddata
from django.core.serializers.base import DeserializedObject

from .. import conf
from .columns import is_sharded
from .keys import databases


def has_shards(command: object) -> bool:
    return bool(conf.get().shards)


def dump(
    original: Callable[..., None], command: dumpdata.Command, *labels: str, **options: Any
) -> None:
    """Warn of the databases that the dump leaves out."""

    def is_named(label: str, names: Any) -> bool:
        return any(name.lower() in (label, label.partition(".")[0]) for name in names)

    original(command, *labels, **options)
    sharded = [model._meta.label_lower for model in apps.get_models() if is_sharded(model)]
    wanted = [label for label in sharded if not labels or is_named(label, labels)]
    others = [alias for alias in databases() if alias != options["database"]]
    if others and any(not is_named(label, options["exclude"]) for label in wanted):
        command.stderr.write(
            f"This dump lacks the sharded rows in {', '.join(others)}. Dump each of those with "
            "--database too."
        )


def save_obj(
    original: Callable[..., bool], command: loaddata.Command, loaded: DeserializedObject
) -> bool:
    """Warn once for each sharded model whose rows the router kept out."""
    saved, model = original(command, loaded), type(loaded.object)
    excluded = model in command.excluded_models or model._meta.app_config in command.excluded_apps
    warned = vars(command).setdefault("_warned_of", set())
    if not (saved or excluded) and is_sharded(model) and model not in warned:
        warned.add(model)
        command.stderr.write(
            f"The rows of {model._meta.label} were not loaded, because it is sharded and "
            f"{command.using!r} holds no shard. Load each database's own dump with --database."
        )
    return saved
