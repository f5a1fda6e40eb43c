"""Finding the shards that a query concerns, and checking it against its database."""

from collections.abc import Callable
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import lookups
from django.db.models.expressions import Col, ColPairs
from django.db.models.sql import DeleteQuery, InsertQuery, Query, UpdateQuery
from django.db.models.sql.compiler import SQLCompiler
from django.db.models.sql.where import AND, NothingNode, WhereNode

from ..core.errors import ShardError
from ..orm.fields import Sql
from ..orm.lookups import Shard
from ..orm.paths import id_field
from .guards import check_insert, check_update, named_shards
from .keys import is_sharded, names_shard, shard_in, shard_map
from .record import require

Shards = set[int] | None  # None stands for any shard.


def query_shards(query: Query) -> Shards:
    if query.combinator:
        return _either([query_shards(part) for part in query.combined_queries])
    return _confined_to(query.where)


def _confined_to(node: object) -> Shards:
    if isinstance(node, NothingNode):
        return set()
    if isinstance(node, lookups.Exact | lookups.In):
        return _compared_with(node)
    if not isinstance(node, WhereNode) or node.negated:
        return None
    children = [_confined_to(child) for child in node.children]
    if node.connector != AND:
        return _either(children)
    known = [shards for shards in children if shards is not None]
    return set.intersection(*known) if known else None


def _either(choices: list[Shards]) -> Shards:
    known = [shards for shards in choices if shards is not None]
    return set.union(*known) if known and len(known) == len(choices) else None


def _compared_with(lookup: Any) -> Shards:
    column = lookup.lhs
    values = lookup.rhs if isinstance(lookup, lookups.In) else [lookup.rhs]
    if hasattr(values, "resolve_expression"):
        return None
    if isinstance(column, ColPairs) and len(column) == 1:  # From prefetch_related().
        column, values = column.get_cols()[0], [value[0] for value in values]
    if any(hasattr(value, "resolve_expression") for value in values):
        return None
    if isinstance(column, Shard):
        return set(values) - {None}
    # Related rows share a shard, so a column that is reached through a join will do too.
    if not isinstance(column, Col) or not names_shard(column.target):
        return None
    return {shard for value in values if (shard := shard_in(column.target, value)) is not None}


def is_routed(query: Query) -> bool:
    """Return True if a ShardedQuerySet, or save() or delete() of a sharded row, made the query."""
    # Django changes a query's class to update or delete with it, but keeps its attributes.
    if "chosen" in vars(query):
        return True
    if not (isinstance(query, InsertQuery | UpdateQuery | DeleteQuery) and query.model):
        return False
    return query.model.__module__ != "__fake__" and is_sharded(query.model)  # Not a migration's.


def get_compiler(
    original: Callable[..., SQLCompiler], query: Query, /, *args: object, **kwargs: object
) -> SQLCompiler:
    """Refuse a query of shards that its database does not hold, and a write across shards.

    Every query passes here, whichever method made it.
    """
    compiler = original(query, *args, **kwargs)
    if isinstance(query, InsertQuery):
        check_insert(query, compiler.connection.alias)
        shards: Shards = {shard for row in query.objs for shard in named_shards(row).values()}
    else:
        shards = query_shards(query)
    if isinstance(query, UpdateQuery) and "has_checked_values" not in vars(query):
        check_update(query, shards)
    # A subquery is confined by its outer query, and a link that Django deletes by its counter
    # has been found by a query that was checked.
    if shards is None and not (compiler.using and "chosen" in vars(query)):
        shards = set()
    require(compiler.connection.alias, shards)
    return compiler


class ShardedQuery(Query):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.chosen: str | None = None  # The alias given to using(), which a subquery would lose.

    def as_sql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Sql:
        """Check a subquery. Django calls this wherever in the outer query it stands."""
        if not _is_local(self, compiler.query, connection.alias):
            label = self.model._meta.label if self.model else "a sharded model"
            raise ShardError(
                f"This subquery of {label} would run on the database {connection.alias!r}, and its "
                "rows may be in another. Filter it by a shard of that database or by an OuterRef "
                "to a sharded ID, or fetch its results first with list()."
            )
        return super().as_sql(compiler, connection)


def _is_local(query: Query, outer: Query, alias: str) -> bool:
    if chosen := getattr(query, "chosen", None):
        return bool(chosen == alias)
    if query.combinator:
        return all(_is_local(part, outer, alias) for part in query.combined_queries)
    if (shards := query_shards(query)) is not None:
        aliases = shard_map()
        if all(aliases[shard] == alias for shard in shards if 0 <= shard < len(aliases)):
            return True
    return _is_correlated(query, query.where) or _is_matched_by_shard(query, outer)


def _on_one_shard(first: object, second: object) -> bool:
    """Return True if two rows that are equal in these columns are on the same shard."""
    if not (isinstance(first, Col) and isinstance(second, Col)):
        return False
    fields = (first.target, second.target)
    kinds = {bool((key := id_field(field)) and key.sharded) for field in fields}
    return len(kinds) == 1 and all(map(names_shard, fields))


def _is_correlated(query: Query, node: object) -> bool:
    if isinstance(node, lookups.Exact) and _on_one_shard(node.lhs, node.rhs):
        return node.rhs.alias in query.external_aliases or node.rhs.alias not in query.alias_map
    if not isinstance(node, WhereNode) or node.negated or not node.children:
        return False
    combine = any if node.connector == AND else all
    return combine(_is_correlated(query, child) for child in node.children)


def _is_matched_by_shard(query: Query, outer: Query) -> bool:
    """Return True if only local rows can match, as in pk__in=comments.values("photo")."""
    whole_table = query.is_sliced or query.distinct_fields or query.where.contains_over_clause
    if whole_table or query.annotation_select or len(query.select) != 1:
        return False
    return any(
        isinstance(leaf, lookups.In)
        and leaf.rhs is query
        and _on_one_shard(leaf.lhs, query.select[0])
        for leaf in outer.where.leaves()
    )
