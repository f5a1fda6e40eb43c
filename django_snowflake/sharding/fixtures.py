"""dumpdata and loaddata work on one database, and would pass over sharded rows in silence."""

from collections.abc import Callable
from typing import Any

from django.apps import apps
from django.core.management.base import CommandError, CommandParser
from django.core.management.commands import dumpdata, loaddata
from django.core.serializers.base import DeserializedObject
from django.db import DEFAULT_DB_ALIAS

from .. import conf
from ..workers.memory import under_test
from .keys import databases, is_sharded


def has_shards(command: object) -> bool:
    return bool(conf.get().shards)


class _NotChosen(str):
    """The default of --database, as opposed to the same alias when somebody has named it."""

    __slots__ = ()


def add_arguments(original: Callable[..., None], command: object, parser: CommandParser) -> None:
    original(command, parser)
    parser.set_defaults(database=_NotChosen(DEFAULT_DB_ALIAS))


def dump(
    original: Callable[..., None], command: dumpdata.Command, *labels: str, **options: Any
) -> None:
    """Refuse a dump that would leave out sharded rows, before it opens its file."""

    def is_named(label: str, names: Any) -> bool:
        return any(name.lower() in (label, label.partition(".")[0]) for name in names)

    sharded = [model._meta.label_lower for model in apps.get_models() if is_sharded(model)]
    wanted = [label for label in sharded if not labels or is_named(label, labels)]
    others = [alias for alias in databases() if alias != options["database"]]
    is_partial = others and any(not is_named(label, options["exclude"]) for label in wanted)
    if is_partial and isinstance(options["database"], _NotChosen):
        raise CommandError(
            f"This dump would lack the sharded rows in {', '.join(others)}. Run dumpdata once for "
            f"each of those and for {DEFAULT_DB_ALIAS}, with --database and a file of its own."
        )
    original(command, *labels, **options)


def save_obj(
    original: Callable[..., bool], command: loaddata.Command, loaded: DeserializedObject
) -> bool:
    """Refuse a fixture that has rows which belong in another database."""
    saved, model = original(command, loaded), type(loaded.object)
    excluded = model in command.excluded_models or model._meta.app_config in command.excluded_apps
    # A TestCase loads its fixtures into every database, and counts on each to take only its own.
    if saved or excluded or under_test():
        return saved
    if is_sharded(model) or command.using in databases():
        raise CommandError(
            f"The rows of {model._meta.label} do not belong in the database {command.using!r}, so "
            "nothing was loaded. Load each database's own dump with --database."
        )
    return saved
