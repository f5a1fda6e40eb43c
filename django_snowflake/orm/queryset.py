"""bulk_create() that leaves no object holding an ID which is in no row."""

from typing import Any, TypeVar

from django.db import connections, models
from django.db.models.constants import OnConflict

from .base import IdField

M = TypeVar("M", bound=models.Model)


class SnowflakeQuerySet(models.QuerySet[M]):
    """After a conflict in bulk_create(), an object has its row's ID or, if ignored, None.

    Managers that have no queryset class of their own get this one.
    """

    def _issued_fields(self) -> list[Any]:
        fields = self.model._meta.concrete_fields
        return [field for field in fields if isinstance(field, IdField) and field.auto]

    def bulk_create(
        self,
        objs: Any,
        batch_size: int | None = None,
        ignore_conflicts: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> list[M]:
        created = super().bulk_create(objs, batch_size, ignore_conflicts, *args, **kwargs)
        pk = self.model._meta.pk
        if pk not in self._issued_fields():
            return created
        returning = connections[self.db].features.can_return_rows_from_bulk_insert
        updating = args[0] if args else kwargs.get("update_conflicts")
        if ignore_conflicts or (updating and not returning):
            rows = self.model._base_manager.using(self.db).values_list("pk", flat=True)
            for start in range(0, len(created), 900):  # SQLite may allow only 999 parameters.
                batch = created[start : start + 900]
                stored = set(rows.filter(pk__in=[obj.pk for obj in batch]))
                for obj in batch:
                    if pk.get_prep_value(obj.pk) not in stored:
                        obj.pk, obj._state.adding = None, True
        return created

    bulk_create.alters_data = True  # type: ignore[attr-defined]

    def _insert(self, objs: Any, fields: Any, returning_fields: Any = None, **kwargs: Any) -> Any:
        insert = super()._insert  # type: ignore[misc]
        if kwargs.get("on_conflict") is not OnConflict.UPDATE or returning_fields is None:
            return insert(objs, fields, returning_fields, **kwargs)
        # Django asks only for the values that the database generates.
        issued, theirs = self._issued_fields(), len(returning_fields)
        rows = insert(objs, fields, [*returning_fields, *issued], **kwargs)
        for obj, row in zip(objs, rows, strict=True):
            for field, value in zip(issued, row[theirs:], strict=True):
                setattr(obj, field.attname, value)
        return [row[:theirs] for row in rows]

    _insert.alters_data = True  # type: ignore[attr-defined]
    _insert.queryset_only = False  # type: ignore[attr-defined]
