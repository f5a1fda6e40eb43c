"""Drawing an auto field's IDs as rows are inserted, and keeping IDs true through conflicts."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from itertools import cycle
from typing import Any

from django.db import IntegrityError, connections, models
from django.db.models.constants import OnConflict

from . import conflicts
from .base import AnyField, IdField
from .paths import issuing_fields
from .public import without_public_ids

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
    """Both save() and bulk_create() pass through QuerySet._insert(), which this stands in for."""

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
            drawn = [getattr(obj, field.attname) for obj in objs if field.is_drawn(obj)]
            _refuse_stored(field, drawn, queryset.using(using))

    if isinstance(key, IdField) and is_auto_field and key not in fields:
        # Django has left the key out, for the column's counter to fill, and will read it back.
        ids = key.draw(len(objs))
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

    if not upserting or returning_fields is None or not (issued := issuing_fields(tuple(fields))):
        return run(fields, returning_fields)
    # A row that was updated keeps its own IDs. Django asks only for what the database generates.
    rows, theirs = run(fields, [*returning_fields, *issued]), len(returning_fields)
    for obj, row in zip(objs, rows, strict=True):
        for field, value in zip(issued, row[theirs:], strict=True):
            setattr(obj, field.attname, value)
    return [row[:theirs] for row in rows]


def _with_values(key: IdField, ids: list[int]) -> IdField:
    """The key's column with values of its own, so that `pk` is None until the row exists."""
    column, values = object.__new__(type(key)), cycle(ids)
    vars(column).update(vars(key), pre_save=lambda instance, add: next(values))
    return column


def _refuse_stored(key: IdField, ids: Sequence[int], queryset: QuerySet) -> None:
    if stored := conflicts.stored(key, ids, queryset.db):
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
    update_fields: Iterable[str] | None = None,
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
    update_fields = without_public_ids(update_fields or (), queryset.model)
    options = (batch_size, ignore_conflicts, update_conflicts, update_fields, *args)
    issued = issuing_fields(meta.concrete_fields)
    if not (issued and (ignore_conflicts or update_conflicts)):
        return original(queryset, objs, *options, **kwargs)
    watched = issued if update_conflicts else issuing_fields(queryset.model._meta.pk_fields)
    at_risk = [obj for obj in objs if any(f.early or f.is_drawn(obj) for f in watched)]
    created = original(queryset, objs, *options, **kwargs)
    if at_risk and ignore_conflicts:
        conflicts.forget_skipped(at_risk, queryset.db)
    elif at_risk and not connections[queryset.db].features.can_return_rows_from_bulk_insert:
        conflicts.read_back(at_risk, issued, queryset.db)
    return created
