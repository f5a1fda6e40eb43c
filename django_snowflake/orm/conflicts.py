"""Finding out what became of objects in a bulk_create() that had conflicts."""

from collections.abc import Iterator, Sequence

from django.db import connections, models

from .base import IdField
from .paths import issuing_fields

IDS_PER_QUERY = 10_000  # Django 5.2 does not know PostgreSQL's limit on server-side parameters.


def stored(
    key: IdField, ids: Sequence[object], using: str, *fields: IdField
) -> dict[int, Sequence[object]]:
    """Those of `ids` that are in the table, each with its row's values of `fields`."""
    rows = key.model._base_manager.using(using).values_list(key.name, *(f.name for f in fields))
    size = min(connections[using].features.max_query_params or IDS_PER_QUERY, IDS_PER_QUERY)
    batches = (ids[start : start + size] for start in range(0, len(ids), size))
    return {
        row[0]: row[1:] for batch in batches for row in rows.filter(**{f"{key.name}__in": batch})
    }


def _ids(key: IdField, objs: Sequence[models.Model]) -> list[int]:
    return [key.get_prep_value(getattr(obj, key.attname)) for obj in objs]


def forget_skipped(objs: Sequence[models.Model], using: str) -> None:
    key = issuing_fields(objs[0]._meta.pk_fields)[0]
    ids = _ids(key, objs)
    found = stored(key, ids, using)
    for obj, id_ in zip(objs, ids, strict=True):
        if id_ not in found:
            setattr(obj, key.attname, None)
            obj._state.adding = True


def read_back(objs: Sequence[models.Model], issued: Sequence[IdField], using: str) -> None:
    """Give objects their rows' IDs after an upsert, on a database that cannot return them.

    One query finds the rows that were inserted. Each of the others takes a query of its own,
    since only the database knows which values its collation takes for equal.
    """
    probe = next((f for f in issued if f.early and f.unique), issued[0])
    ids = _ids(probe, objs)
    found = stored(probe, ids, using, *issued) if probe.unique else {}
    rows = probe.model._base_manager.using(using).values_list(*(f.name for f in issued))
    for obj, id_ in zip(objs, ids, strict=True):
        matches = [found[id_]] if id_ in found else []
        if not matches and (conditions := list(_unique_conditions(obj))):
            matches = list(rows.filter(models.Q(*conditions, _connector=models.Q.OR))[:2])
        elif not matches:
            continue  # It had nothing to conflict on.
        # If it conflicted with two rows, which one was updated is unknown.
        values = matches[0] if len(matches) == 1 else [None] * len(issued)
        for field, value in zip(issued, values, strict=True):
            setattr(obj, field.attname, value)


def _unique_conditions(obj: models.Model) -> Iterator[models.Q]:
    options = obj._meta.concrete_model._meta if obj._meta.concrete_model else obj._meta
    for names in (
        [field.name for field in options.pk_fields],
        *(
            [field.name]
            for field in options.concrete_fields
            if field.unique and not field.generated
        ),
        *options.unique_together,
        *(constraint.fields for constraint in options.total_unique_constraints),
    ):
        values = {name: obj.serializable_value(name) for name in names}
        if None not in values.values():
            yield models.Q(**values)
