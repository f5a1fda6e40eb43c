"""Finding the columns that a snowflake would overflow."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

from django.apps import apps
from django.core.checks import CheckMessage
from django.db import DatabaseError, connections, models, router
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor
from django.utils.text import camel_case_to_spaces

from ..db.connections import SESSIONS
from ..db.session import ErrorKind, Session
from ..fields import snowflake_field, snowflake_key
from ..orm.fields import AnyField
from ..orm.paths import MAX_DIGITS, generic_keys, id_field, is_narrow
from .summary import KEEP_COUNTING, NAMES_SHOWN, summary

_WIDER = "a BigIntegerField, or a PositiveBigIntegerField if it is positive now"


def check_generic_keys(**kwargs: object) -> list[CheckMessage]:
    keyed = [model for model in apps.get_models() if id_field(model._meta.pk)]
    return summary(
        "django_snowflake.W003",
        "These columns of generic relations are narrower than 64 bits. On SQLite they take a "
        "snowflake ID, but on other databases they overflow",
        (
            object_id
            for model, _, object_id in generic_keys()
            if keyed
            and is_narrow(object_id)
            # Only a model that declares a tag manager can be in a table of taggit's.
            and (not hasattr(model, "tags_for") or _declaring(keyed, model))
        ),
        f"Make each {_WIDER}. For django-taggit, give TaggableManager a `through` model "
        f"that has one. {KEEP_COUNTING}",
    )


def _declaring(
    owners: Sequence[type[models.Model]], generic: type[models.Model]
) -> list[type[models.Model]]:
    """Return the owners that have a GenericRelation or a tag manager which uses `generic`."""
    return [
        owner
        for owner in owners
        for field in (*owner._meta.private_fields, *owner._meta.many_to_many)
        if (field.one_to_many or hasattr(field, "through"))
        and generic in (field.related_model, getattr(field, "through", None))
    ]


def check_plain_columns(**kwargs: object) -> list[CheckMessage]:
    """Warn of a narrow integer whose name, such as offer_id, says that it holds our keys."""
    everything = apps.get_models()
    keyed = [model.__name__ for model in everything if snowflake_key(model)]
    names = {word for name in keyed for word in (name.lower(), *camel_case_to_spaces(name).split())}
    if not names:
        return []
    names |= {"object"} | {
        field.name
        for model in everything
        for field in model._meta.local_fields
        if field.is_relation and snowflake_field(field) and not field.auto_created
    }
    looks_like_key = re.compile(rf"(.*_)?({'|'.join(map(re.escape, names))})_(id|pk)")
    generic = [object_id for _, _, object_id in generic_keys()]
    return summary(
        "django_snowflake.W006",
        "These columns are narrower than 64 bits, and by their names they hold snowflake IDs",
        (
            field
            for model in everything
            for field in model._meta.local_fields
            if isinstance(field, models.IntegerField)
            and not isinstance(field, models.AutoField)
            and is_narrow(field)
            and looks_like_key.fullmatch(field.name)
            and field not in generic
        ),
        f"Make each one that does {_WIDER}. On PostgreSQL, `manage.py snowflake widen "
        f"app.Model.field` then widens it under live writers. {KEEP_COUNTING}",
    )


def check_real_columns(
    databases: Sequence[str] | None = None, **kwargs: object
) -> list[CheckMessage]:
    """Ask the database, since some packages' migrations change with DEFAULT_AUTO_FIELD."""
    messages: list[CheckMessage] = []
    for alias in databases or ():
        connection = connections[alias]
        # Any of SQLite's columns can hold 64 bits.
        if connection.vendor == "sqlite" or not (found := list(too_narrow(connection))):
            continue
        # An error would stop the very migration that widens the column.
        executor = MigrationExecutor(connection)
        pending = executor.migration_plan(executor.loader.graph.leaf_nodes())
        # But a key that is in use must not get snowflakes in the same deploy that widens it.
        pending = [] if any(_is_key_in_use(field, alias) for field in found) else pending
        check_id = "django_snowflake.W007" if pending else "django_snowflake.E010"
        unless = ", unless a pending migration widens them" if pending else ""
        stored = [field for field in found if not is_narrow(field)]
        keyed = list(filter(snowflake_key, apps.get_models()))
        owners = {
            m._meta.app_label for f in found if is_narrow(f) for m in _declaring(keyed, f.model)
        }
        messages += summary(
            check_id,
            f"These columns in the database {alias!r} are narrower than 64 bits, and would "
            f"overflow with a snowflake ID{unless}",
            map(column_name, stored),
            f"{_how_to_widen(stored, connection)} {KEEP_COUNTING}",
        ) + summary(
            check_id,
            f"These columns in the database {alias!r} point to rows with snowflake IDs, but their "
            "models give them fewer than 64 bits, so Django would not store or not find such an ID",
            (column_name(field) for field in found if is_narrow(field)),
            f"Make each field {_WIDER}, and widen it like any other. {KEEP_COUNTING}"
            + (f" That is in the apps {', '.join(sorted(owners))}." if owners else ""),
        )
    return messages


def _is_key_in_use(field: AnyField, alias: str) -> bool:
    if not (field.primary_key and snowflake_field(field)):
        return False
    return models.QuerySet(field.model, using=alias).exists()


def column_name(field: AnyField) -> str:
    return f"{field.model._meta.db_table}.{field.column}"


def report_after_migrating(*, using: str, plan: object = None, **kwargs: object) -> None:
    """Check again after `migrate`, since the checks ran before the newest columns were there."""
    for message in check_real_columns([using]) if plan else ():
        if message.is_serious() and not message.is_silenced():
            sys.stderr.write(f"{message}\n")


def too_narrow(connection: BaseDatabaseWrapper) -> Iterator[AnyField]:
    """Yield the fields that would get a snowflake, but whose model or table is too narrow."""
    alias, everything = connection.alias, apps.get_models(include_auto_created=True)
    if not any(snowflake_field(f) for model in everything for f in model._meta.local_fields):
        return
    keyed = [model for model in everything if snowflake_key(model)]
    generic = {object_id: content_type for _, content_type, object_id in generic_keys()}
    tables = set(connection.introspection.table_names())
    for model in everything:
        fields = [f for f in model._meta.local_fields if snowflake_field(f) or f in generic]
        if not (fields and model._meta.db_table in tables):
            continue
        if not router.allow_migrate_model(alias, model):
            continue
        kinds = column_kinds(connection, model._meta.db_table)
        for field in (field for field in fields if field.column in kinds):
            # Django holds an integer to its field's range, but not text to its max_length.
            is_limited = isinstance(field, models.IntegerField) and is_narrow(field)
            if not (is_limited or is_narrow_kind(kinds[str(field.column)])):
                continue
            if snowflake_field(field) or (
                keyed
                and (
                    not is_narrow(field)  # The model promises what the column cannot keep.
                    or _declaring(keyed, model)
                    or _has_rows_for(keyed, generic[field], alias)
                )
            ):
                yield field


def column_kinds(connection: BaseDatabaseWrapper, table: str) -> dict[str, str]:
    """Return the kind of field that each column is. Text too short for an ID is "short"."""
    introspection, kinds = connection.introspection, {}
    try:
        with connection.cursor() as cursor:
            columns = introspection.get_table_description(cursor, table)
    except DatabaseError as error:
        if SESSIONS.get(connection.vendor, Session).error_kind(error) is ErrorKind.DENIED:
            return {}  # This role does not use the table.
        raise
    for column in columns:
        with suppress(KeyError):  # Django has no field for this type.
            kind = introspection.get_field_type(column.type_code, column)
            is_short = kind == "CharField" and 0 < (column.display_size or 0) < MAX_DIGITS
            kinds[column.name] = "short" if is_short else kind
    return kinds


def is_narrow_kind(kind: str) -> bool:
    return kind == "short" or (kind.endswith(("IntegerField", "AutoField")) and "Big" not in kind)


def _has_rows_for(keyed: Sequence[type[models.Model]], content_type: AnyField, alias: str) -> bool:
    """Return True if a generic relation has a row for a model with a snowflake key."""
    types, table = content_type.related_model, content_type.model
    introspection = connections[alias].introspection
    if not isinstance(types, type) or types._meta.db_table not in introspection.table_names():
        return False
    with connections[alias].cursor() as cursor:  # A pending migration may have yet to add it.
        columns = introspection.get_table_description(cursor, table._meta.db_table)
    if content_type.column not in [column.name for column in columns]:
        return False
    labels = {model._meta.label_lower for model in keyed}
    known = types._base_manager.using(alias).values_list("pk", "app_label", "model")
    ids = [pk for pk, app_label, name in known if f"{app_label}.{name}" in labels]
    return table._base_manager.using(alias).filter(**{f"{content_type.name}__in": ids}).exists()


def _how_to_widen(fields: Sequence[AnyField], connection: BaseDatabaseWrapper) -> str:
    if connection.vendor == "postgresql":
        widen = "run makemigrations and `manage.py snowflake widen`, which stops no writer"
    else:
        quote = connection.ops.quote_name
        statements = "; ".join(
            f"ALTER TABLE {quote(field.model._meta.db_table)} MODIFY {quote(str(field.column))} "
            f"{field.db_type(connection)}{'' if field.null else ' NOT NULL'}"
            for field in fields[:NAMES_SHOWN]
        )
        widen = (
            "run makemigrations and migrate. If no change is detected, widen them in a RunSQL "
            f"migration: {statements}"
        )
    return (
        "Take two deploys, since a process with a 32-bit field cannot find a row with a snowflake "
        f"key. First use BigAutoField, and {widen}. When no older process is left, switch to the "
        "snowflake field, which needs no migration. If no process is using this database, "
        "`migrate --skip-checks` does both at once."
    )
