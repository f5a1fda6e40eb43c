"""Issuing an auto field's IDs as rows are inserted, and keeping IDs true through conflicts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from itertools import cycle
from typing import Any

from django.db import IntegrityError, connections, models
from django.db.models.constants import OnConflict

from .. import runtime
from .fields import AnyField, IdField
from .paths import issuing_fields, unique_field_sets

Rows = list[Sequence[object]]
QuerySet = models.QuerySet[models.Model]


def has_id_field(queryset: QuerySet) -> bool:
    return hasattr(queryset.model, "_has_id_field")


def insert(
    original: Callable[..., Rows],
    queryset: QuerySet,
    objs: Sequence[models.Model],
    fields: Sequence[AnyField],
    returning_fields: Sequence[AnyField] | None = None,
    raw: bool = False,
    using: str | None = None,
    on_conflict: OnConflict | None = None,
    update_fields: Sequence[AnyField] | None = None,
    unique_fields: Sequence[AnyField] | None = None,
    **more: object,
) -> Rows:
    """Stand in for QuerySet._insert(), through which both save() and bulk_create() pass."""

    def run(fields: Sequence[AnyField], returning: Sequence[AnyField] | None) -> Rows:
        options = (on_conflict, update_fields, unique_fields)
        return original(queryset, objs, fields, returning, raw, using, *options, **more)

    key = queryset.model._meta.pk
    is_auto_field = isinstance(key, IdField) and key.auto and not key.early
    upserting = on_conflict is OnConflict.UPDATE
    # MySQL cannot be told which conflicts to update on, so there it is any of them.
    for field in issuing_fields(tuple(fields)) if upserting else ():
        is_unique = field.unique or field in field.model._meta.pk_fields
        if field in unique_fields if unique_fields else is_unique:
            new_ids = [getattr(obj, field.attname) for obj in objs if field.is_newly_issued(obj)]
            _refuse_stored(field, new_ids, queryset.using(using))

    if isinstance(key, IdField) and is_auto_field and key not in fields:
        # Django has left the key out, for the column's counter to fill, and will read it back.
        ids = key.issue(len(objs))
        if upserting and not unique_fields:
            _refuse_stored(key, ids, queryset.using(using))
        elif upserting and key in (unique_fields or ()):
            on_conflict = None  # A new ID can conflict only if it is a duplicate.
        if raw:  # A fixture's values are read straight from its objects.
            objs = [copy(obj) for obj in objs]
            for obj, id_ in zip(objs, ids, strict=True):
                obj.pk = id_
        # Skipping the read would be quicker, but a trigger may store another key than this one.
        rows = run([_with_values(key, ids), *fields], returning_fields)
        if rows and not connections[using or queryset.db].features.can_return_columns_from_insert:
            return [ids]  # Django has asked for the counter's last value.
        return rows

    issued = issuing_fields(tuple(fields)) if upserting else []
    if returning_fields is None or not issued:
        return run(fields, returning_fields)
    # A row that was updated keeps its own IDs. Django asks only for what the database generates.
    rows, theirs = run(fields, [*returning_fields, *issued]), len(returning_fields)
    for obj, row in zip(objs, rows, strict=True):
        for field, value in zip(issued, row[theirs:], strict=True):
            setattr(obj, field.attname, value)
    return [row[:theirs] for row in rows]


def _with_values(key: IdField, ids: list[int]) -> IdField:
    """Copy the key field and give it the values, so that `pk` is None until the row exists."""
    column, values = object.__new__(type(key)), cycle(ids)
    vars(column).update(vars(key), pre_save=lambda instance, add: next(values))
    return column


def _refuse_stored(key: IdField, ids: Sequence[int], queryset: QuerySet) -> None:
    stored = _stored(key, ids, queryset.db)
    if stored:
        raise IntegrityError(
            f"The new ID {min(stored)} is already in {key.model._meta.db_table}, and this upsert "
            "would overwrite its row. Something else issues keys there, such as the column's "
            "counter. Try again."
        )


def bulk_create(
    original: Callable[..., list[models.Model]],
    queryset: QuerySet,
    objs: Iterable[models.Model],
    batch_size: int | None = None,
    ignore_conflicts: bool = False,
    update_conflicts: bool = False,
    *args: Any,
    **kwargs: Any,
) -> list[models.Model]:
    """Leave room in each batch for the key, and no object with a key that is in no row."""
    objs, meta = list(objs), queryset.model._meta
    vars(queryset)["_for_write"] = True  # As Django does, so that `db` asks for the primary.
    connection = connections[queryset.db]
    limits = [batch_size, meta.pk.largest_batch if isinstance(meta.pk, IdField) else None]
    if connection.features.max_query_params:  # Django counts without the key that insert() adds.
        columns: Any = [field for field in meta.concrete_fields if not field.generated]
        limits.append(max(1, connection.ops.bulk_batch_size(columns, objs)))
    batch_size = min((limit for limit in limits if limit is not None), default=None)
    options = (batch_size, ignore_conflicts, update_conflicts, *args)
    issued = issuing_fields(meta.concrete_fields)
    is_auto_field = isinstance(meta.pk, IdField) and meta.pk.auto and not meta.pk.early
    if is_auto_field and not connection.in_atomic_block and any(obj.pk is None for obj in objs):
        runtime.prepare()  # An auto field's IDs are issued inside Django's transaction.
    if not (issued and (ignore_conflicts or update_conflicts)):
        return original(queryset, objs, *options, **kwargs)
    watched = issued if update_conflicts else issuing_fields(queryset.model._meta.pk_fields)
    at_risk = [obj for obj in objs if any(f.early or f.is_newly_issued(obj) for f in watched)]
    created = original(queryset, objs, *options, **kwargs)
    if at_risk and ignore_conflicts:
        _clear_skipped_keys(at_risk, queryset.db)
    elif at_risk and not connections[queryset.db].features.can_return_rows_from_bulk_insert:
        _read_back(at_risk, issued, queryset.db)
    return created


IDS_PER_QUERY = 10_000  # Django 5.2 does not know PostgreSQL's limit on server-side parameters.


def _stored(
    key: IdField, ids: Sequence[object], using: str, *fields: IdField
) -> dict[int, Sequence[object]]:
    """Return those of `ids` that are in the table, each with its row's values of `fields`."""
    rows = key.model._base_manager.using(using).values_list(key.name, *(f.name for f in fields))
    size = min(connections[using].features.max_query_params or IDS_PER_QUERY, IDS_PER_QUERY)
    batches = (ids[start : start + size] for start in range(0, len(ids), size))
    return {
        row[0]: row[1:] for batch in batches for row in rows.filter(**{f"{key.name}__in": batch})
    }


def _ids(key: IdField, objs: Sequence[models.Model]) -> list[int]:
    return [key.get_prep_value(getattr(obj, key.attname)) for obj in objs]


def _clear_skipped_keys(objs: Sequence[models.Model], using: str) -> None:
    key = issuing_fields(objs[0]._meta.pk_fields)[0]
    ids = _ids(key, objs)
    found = _stored(key, ids, using)
    for obj, id_ in zip(objs, ids, strict=True):
        if id_ not in found:
            setattr(obj, key.attname, None)
            obj._state.adding = True


def _read_back(objs: Sequence[models.Model], issued: Sequence[IdField], using: str) -> None:
    """Give objects their rows' IDs after an upsert, on a database that cannot return them.

    One query finds the rows that were inserted. Each of the others takes a query of its own,
    since only the database knows which values its collation takes for equal.
    """
    probe = next((f for f in issued if f.early and f.unique), issued[0])
    ids = _ids(probe, objs)
    found = _stored(probe, ids, using, *issued) if probe.unique else {}
    rows = probe.model._base_manager.using(using).values_list(*(f.name for f in issued))
    for obj, id_ in zip(objs, ids, strict=True):
        matches = [found[id_]] if id_ in found else []
        if not matches:
            conditions = list(_unique_conditions(obj))
            if not conditions:
                continue  # It had nothing to conflict on.
            matches = list(rows.filter(models.Q(*conditions, _connector=models.Q.OR))[:2])
        # If it conflicted with two rows, which one was updated is unknown.
        values = matches[0] if len(matches) == 1 else [None] * len(issued)
        for field, value in zip(issued, values, strict=True):
            setattr(obj, field.attname, value)


def _unique_conditions(obj: models.Model) -> Iterator[models.Q]:
    for fields in [obj._meta.pk_fields, *unique_field_sets(obj)]:
        if any(field.generated or not field.concrete for field in fields):
            continue
        values = {field.name: obj.serializable_value(field.name) for field in fields}
        if None not in values.values():
            yield models.Q(**values)
