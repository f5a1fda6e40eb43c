"""The shards to which a query's conditions confine it."""

from typing import Any

from django.db.models import lookups
from django.db.models.expressions import Col, ColPairs
from django.db.models.sql import Query
from django.db.models.sql.where import AND, NothingNode, WhereNode

from ..orm.lookups import Shard
from .columns import names_shard, shard_in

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
