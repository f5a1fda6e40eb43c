from __future__ import annotations

import heapq
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any, Self, TypeVar

from django.db import models
from django.db.models import QuerySet
from django.db.models.query import ModelIterable
from django.db.models.sql import Query

from ..core.errors import ShardError
from ..orm.columns import Notation
from ..orm.paths import field_at
from .guards import home, named_shards
from .keys import databases, names_shard, shard_in, shard_map
from .query import ShardedQuery, query_shards
from .record import require
from .routers import Unrouted, checking_uniqueness, unrouted

M = TypeVar("M", bound=models.Model)
Values = Mapping[str, object] | None


class ShardedQuerySet(QuerySet[M]):
    """Runs on the one database that its conditions name, and otherwise raises ShardError."""

    _db: str | None

    def __init__(
        self,
        model: type[M] | None = None,
        query: Query | None = None,
        using: str | None = None,
        hints: dict[str, models.Model] | None = None,
    ) -> None:
        super().__init__(model, query or ShardedQuery(model), using, hints)

    def using(self, alias: str | None) -> Self:
        queryset = super().using(alias)
        vars(queryset.query)["chosen"] = queryset._chosen
        return queryset

    def exists(self) -> bool:
        if checking_uniqueness.get():
            return any(QuerySet.exists(part) for part in self.per_database())
        return super().exists()

    @property
    def _chosen(self) -> str | None:
        return None if isinstance(self._db, Unrouted) else self._db

    def _aliases(self) -> list[str] | None:
        """Return the databases that can hold a matching row, or None if the query does not say."""
        if self._chosen:
            return [self._chosen]
        shards = query_shards(self.query)
        if shards is None:
            return None
        aliases = shard_map()
        return sorted({aliases[shard] for shard in shards if 0 <= shard < len(aliases)})

    @property
    def db(self) -> str:
        aliases = self._aliases()
        if aliases is None:
            return unrouted(self.model)
        if len(aliases) > 1:
            return Unrouted(
                f"This query of {self.model._meta.label} spans the databases {aliases}. Use "
                "in_bulk(), across_shards() or per_database()."
            )
        return (aliases or shard_map())[0]  # If nothing can match, any of them can say so.

    def per_database(self) -> list[Self]:
        """Return this queryset once for each database that it concerns."""
        aliases = self._aliases()
        return [self.using(alias) for alias in (databases() if aliases is None else aliases)]

    def across_shards(self, *, chunk_size: int = 1000) -> Iterator[M]:
        """Iterate over every database's rows by ID, highest first after order_by("-pk")."""
        query, key = self.query, self.model._meta.pk.name
        order = [
            name.replace(key, "pk") if isinstance(name, str) else "" for name in query.order_by
        ]
        if order not in ([], ["pk"], ["-pk"]) or query.is_sliced or chunk_size < 1:
            raise ShardError(
                "across_shards() takes no ordering but by ID, no slice, and a chunk_size of at "
                "least 1. Sort the result, or cut it with itertools.islice()."
            )
        if self._iterable_class is not ModelIterable:
            raise ShardError("across_shards() yields instances. Use only() in place of values().")
        expressions: list[Any] = [query.where, *query.annotations.values()]
        if query.distinct_fields or any(each.contains_over_clause for each in expressions):
            raise ShardError(
                "across_shards() reads a few rows at a time, so a window function or a distinct() "
                "with fields would see only those. Use per_database(), and mind its limits."
            )
        descending = (order == ["-pk"]) == query.standard_ordering
        streams = [part._in_id_order(chunk_size, descending) for part in self.per_database()]
        return heapq.merge(*streams, key=attrgetter("pk"), reverse=descending)

    def _in_id_order(self, chunk_size: int, descending: bool) -> Iterator[M]:
        # Short queries instead of a cursor, which pgbouncer lacks and MariaDB's driver buffers.
        rows = ordered = self.order_by("-pk" if descending else "pk")
        rows.query.standard_ordering = True
        while chunk := list(rows[:chunk_size]):
            last, is_full = chunk[-1].pk, len(chunk) == chunk_size
            if is_full and len(rows.query.alias_map) > 1:
                # A join can give one ID several rows, of which the chunk may have only some.
                chunk = [row for row in chunk if row.pk != last] + list(ordered.filter(pk=last))
            yield from chunk
            if not is_full:
                return
            rows = ordered.filter(**{"pk__lt" if descending else "pk__gt": last})

    def in_bulk(self, id_list: Any = None, *, field_name: str = "pk") -> dict[Any, M]:
        field = field_at(self.model, field_name)
        if id_list is not None and isinstance(field, Notation):
            id_list = list(id_list)
            parts = self.filter(**{f"{field_name}__in": id_list}).per_database()
            found_in = (QuerySet.in_bulk(p, id_list, field_name=field_name) for p in parts)
            return dict(ChainMap(*found_in))
        if id_list is None or not names_shard(field):
            return super().in_bulk(id_list, field_name=field_name)
        aliases, groups = shard_map(), defaultdict(list)
        for value in id_list:
            if (shard := shard_in(field, value)) is not None and shard < len(aliases):
                groups[self._chosen or aliases[shard]].append(value)
        found: dict[Any, M] = {}
        for alias, values in groups.items():
            found |= QuerySet.in_bulk(self.using(alias), values, field_name=field_name)
        return found

    def get_or_create(self, defaults: Values = None, **kwargs: Any) -> tuple[M, bool]:
        routed = self.using(self.filter(**kwargs).db)
        return QuerySet.get_or_create(routed, defaults, **kwargs)

    def update_or_create(
        self, defaults: Values = None, create_defaults: Values = None, **kwargs: Any
    ) -> tuple[M, bool]:
        routed = self.using(self.filter(**kwargs).db)
        return QuerySet.update_or_create(routed, defaults, create_defaults, **kwargs)

    def create(self, **kwargs: Any) -> M:
        # The new row decides where it goes, so save() is given no database.
        return QuerySet.create(self.using(self._chosen or _BY_INSTANCE), **kwargs)

    def bulk_create(self, objs: Iterable[M], *args: Any, **kwargs: Any) -> list[M]:
        objs = list(objs)
        # Each database reads the lists of fields, so none of them may be a generator.
        args = tuple(map(_reusable, args))
        kwargs = {name: _reusable(value) for name, value in kwargs.items()}
        for alias, group in self._grouped(objs, "bulk_create").items():
            QuerySet.bulk_create(self.using(alias), group, *args, **kwargs)
        return objs

    def bulk_update(
        self, objs: Iterable[M], fields: Iterable[str], batch_size: int | None = None
    ) -> int:
        plain: QuerySet[M] = QuerySet(self.model, self.query.chain())
        # The guard on each UPDATE cannot see into CASE expressions, so the objects are checked.
        vars(plain.query)["has_checked_values"] = True
        groups = self._grouped(objs, "bulk_update").items()
        fields = _reusable(fields)
        return sum(plain.using(db).bulk_update(rows, fields, batch_size) for db, rows in groups)

    def _grouped(self, objs: Iterable[M], operation: str) -> dict[str, list[M]]:
        groups = defaultdict(list)
        for obj in objs:
            obj._prepare_related_fields_for_save(operation)  # type: ignore[attr-defined]
            groups[home(obj, self._chosen)].append(obj)
        for alias, rows in groups.items():  # So that none is written if another would refuse.
            require(alias, {shard for row in rows for shard in named_shards(row).values()})
        return groups


def _reusable(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


_BY_INSTANCE = Unrouted("The new row has no shard. Set its shard key.")
