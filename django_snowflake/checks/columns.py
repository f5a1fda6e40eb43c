"""Finding the columns that a snowflake would overflow."""

import json
import re
import sys
from collections import defaultdict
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
from ..orm.paths import column_names, generic_keys, id_field
from ..orm.widths import (
    MAX_DIGITS,
    can_widen,
    is_listed,
    is_narrow,
    may_have_rows,
    migrate_can_widen,
)
from .summary import NAMES_SHOWN, summary


def check_narrow_fields(**kwargs: object) -> list[CheckMessage]:
    """Warn of a generic relation, or a field with a name such as offer_id, that has 32 bits."""
    everything, key_name = apps.get_models(), key_name_pattern()
    keyed = [model for model in everything if id_field(model._meta.pk)]
    generic = {object_id: model for model, _, object_id in generic_keys()}
    in_relations = [
        field
        for field, model in generic.items()
        # Only a model that declares a tag manager can be in a table of taggit's.
        if keyed and (not hasattr(model, "tags_for") or _declaring(keyed, model))
    ]
    by_name = [
        field
        for model in everything
        for field in model._meta.local_fields
        if key_name and key_name.fullmatch(field.name) and can_widen(field) and field not in generic
    ]
    messages = []
    for check_id, kind, fields in (
        ("django_snowflake.W003", "belong to generic relations", in_relations),
        ("django_snowflake.W006", "are named like keys", by_name),
    ):
        narrow = list(filter(is_narrow, fields))
        cause = f"These fields {kind}, but a snowflake ID overflows them, except on SQLite"
        hint = f"If none holds one, silence this check. {_how_to_widen_fields(narrow)}"
        messages += summary(check_id, cause, narrow, hint)
    return messages


def key_name_pattern() -> re.Pattern[str] | None:
    """Return a pattern for names such as offer_id or object_pks, if any model has a snowflake."""
    everything = apps.get_models()
    keyed = [model.__name__ for model in everything if snowflake_key(model)]
    names = {word for name in keyed for word in (name.lower(), *camel_case_to_spaces(name).split())}
    names |= {"object"} | {
        field.name
        for model in everything
        for field in model._meta.local_fields
        if field.is_relation and snowflake_field(field) and not field.auto_created
    }
    return re.compile(rf"(.*_)?({'|'.join(map(re.escape, names))})_(id|pk)s?") if keyed else None


def check_real_columns(
    databases: Sequence[str] | None = None, **kwargs: object
) -> list[CheckMessage]:
    """Ask the database, since some packages' migrations change with DEFAULT_AUTO_FIELD."""
    if not databases:
        return []
    from .stored_values import check_stored_values  # Only commands come this far.

    messages = check_stored_values(databases)
    for alias in databases:
        found = list(too_narrow(connections[alias]))
        declared = [field for field in found if is_narrow(field)]
        where = f"These columns in the database {alias!r}"
        messages += summary(
            "django_snowflake.E010",
            f"{where} point to rows with snowflake IDs, but their models give them fewer than 64 "
            "bits, so Django would not store or not find such an ID",
            map(column_name, declared),
            _how_to_widen_fields(declared),
        )
        stored = [field for field in found if field not in declared]
        # An error would stop the very `migrate` that widens the column.
        is_pending = bool(stored) and _has_pending_migrations(connections[alias])
        can_wait = all(_can_wait(field, alias, is_pending=is_pending) for field in stored)
        messages += summary(
            "django_snowflake.W007" if can_wait else "django_snowflake.E010",
            f"{where} are narrower than 64 bits, and would overflow with a snowflake ID",
            map(column_name, stored),
            _how_to_widen_columns(stored, connections[alias]),
        )
    return messages


def _can_wait(field: AnyField, alias: str, *, is_pending: bool) -> bool:
    """Return True if `migrate` may yet widen a column, or no snowflake can reach it so far."""
    if is_listed(field):
        return migrate_can_widen(field, alias) or not any(map(snowflake_key, apps.get_models()))
    # A key that is in use must not get snowflakes in the same deploy that widens it.
    return is_pending and not (field.primary_key and may_have_rows(field.model, alias, 1))


def _has_pending_migrations(connection: BaseDatabaseWrapper) -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def check_new_columns(*, using: str, plan: object = None, **kwargs: object) -> None:
    """Report, at the end of `migrate`, on the columns that its own checks came too early for."""
    for message in check_real_columns([using]) if plan else ():
        if message.is_serious() and not message.is_silenced():
            sys.stderr.write(f"{message}\n")


def too_narrow(connection: BaseDatabaseWrapper) -> Iterator[AnyField]:
    """Yield the fields that would get a snowflake, but whose model or table is too narrow."""
    alias, everything = connection.alias, apps.get_models(include_auto_created=True)
    keyed = [model for model in everything if snowflake_key(model)]
    generic = {object_id: link for _, link, object_id in generic_keys() if keyed}
    candidates = defaultdict(list)
    for field in (field for model in everything for field in model._meta.local_fields):
        holds_keys = snowflake_field(field) or field in generic or is_listed(field)
        if holds_keys and router.allow_migrate_model(alias, field.model):
            candidates[field.model].append(field)
    if connection.vendor == "sqlite" or not candidates:  # Any of SQLite's columns holds 64 bits.
        return
    tables = set(connection.introspection.table_names())
    for model, fields in candidates.items():
        table = model._meta.db_table
        kinds = column_kinds(connection, table) if table in tables else {}
        for field in fields:
            # Django holds an integer to its field's range, but not text to its max_length.
            is_limited = isinstance(field, models.IntegerField) and is_narrow(field)
            if not (is_limited or is_narrow_kind(kinds.get(str(field.column), ""))):
                continue
            is_in_use = not is_narrow(field) or _declaring(keyed, model)
            if is_in_use or (kinds and _has_rows_for(keyed, generic[field], alias)):
                yield field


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


def column_name(field: AnyField) -> str:
    return f"{field.model._meta.db_table}.{field.column}"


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
    if not (isinstance(types, type) and column_names(connections[alias], types._meta.db_table)):
        return False
    if content_type.column not in column_names(connections[alias], table._meta.db_table):
        return False  # A pending migration has yet to add it.
    labels = {model._meta.label_lower for model in keyed}
    known = types._base_manager.using(alias).values_list("pk", "app_label", "model")
    ids = [pk for pk, app_label, name in known if f"{app_label}.{name}" in labels]
    return table._base_manager.using(alias).filter(**{f"{content_type.name}__in": ids}).exists()


def _how_to_widen_fields(fields: Sequence[AnyField]) -> str:
    named = [f for model in apps.get_models() for f in model._meta.local_fields]
    labels = [str(f) for f in named if is_listed(f) or (f in fields and can_widen(f))]
    own = "If the model is yours, make the field a BigIntegerField, or its text 19 characters long."
    return (
        f'{own} Otherwise add this to SNOWFLAKE: "WIDEN": {json.dumps(labels)}' if labels else own
    )


def _how_to_widen_columns(fields: Sequence[AnyField], connection: BaseDatabaseWrapper) -> str:
    if all(migrate_can_widen(field, connection.alias) for field in fields):
        return "Run migrate, which widens them."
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
        "`migrate --skip-checks` does both at once. To leave a model on its counter instead, name "
        'it in SNOWFLAKE["KEEP_COUNTING"].'
    )
