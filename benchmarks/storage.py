"""The size of indexes, and the database's own work."""

import multiprocessing
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from django.db import connection, connections
from django.db.migrations.state import ProjectState
from uuid_utils.compat import uuid7

from django_snowflake import next_id, next_ids, runtime
from django_snowflake.postgres import CreateIdFunction

from .measure import Rounds, report, timed

ROWS = 2_000_000
WORKERS = 8
MIB = 2**20
TYPES = {"sequence": "bigserial", "snowflake": "bigint", "uuid7": "uuid", "uuid4": "uuid"}


def sql(statement: str, alias: str = "default") -> Any:
    with connections[alias].cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone() if cursor.description else None


def insert_singly() -> None:
    connection.ensure_connection()
    cursor = connection.Database.Cursor(connection.connection)  # It can prepare statements.
    statement = (
        "WITH a AS (INSERT INTO by_sequence DEFAULT VALUES), "
        "b AS (INSERT INTO by_snowflake VALUES (%s)), c AS (INSERT INTO by_uuid7 VALUES (%s)) "
        "INSERT INTO by_uuid4 VALUES (%s)"
    )
    for _ in range(ROWS // WORKERS):
        cursor.execute(statement, (next_id(), uuid7(), uuid.uuid4()), prepare=True)


def insert_in_bulk() -> None:
    with connection.cursor() as cursor:
        for _ in range(ROWS // WORKERS // 5000):
            cursor.execute("INSERT INTO by_sequence SELECT FROM generate_series(1, 5000)")
            cursor.execute("INSERT INTO by_snowflake SELECT unnest(%s)", [next_ids(5000)])


def index_sizes(work: Callable[[], None]) -> dict[str, float]:
    for name, kind in TYPES.items():
        sql(f"DROP TABLE IF EXISTS by_{name}; CREATE TABLE by_{name} (id {kind} PRIMARY KEY)")
    runtime.release()
    connections.close_all()
    workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if (count := sql("SELECT count(*) FROM by_snowflake")[0]) != ROWS:
        raise RuntimeError(f"Only {count} rows were inserted.")
    return {name: sql(f"SELECT pg_relation_size('by_{name}_pkey')")[0] / MIB for name in TYPES}


def postgresql_indexes() -> None:
    sizes = index_sizes(insert_singly)
    for base in ("sequence", "uuid7", "uuid4"):
        detail = f"{sizes['snowflake']:.1f} MiB against {sizes[base]:.1f} MiB"
        label = f"Index, rows inserted singly: snowflake / {base}"
        report(label, sizes["snowflake"] / sizes[base], detail)
    sizes = index_sizes(insert_in_bulk)
    sql("CREATE EXTENSION IF NOT EXISTS pgstattuple")
    detail = ", ".join(
        f"{name} {sizes[name]:.1f} MiB and {fill:.0f}% full"
        for name in ("snowflake", "sequence")
        for fill in sql(f"SELECT avg_leaf_density FROM pgstatindex('by_{name}_pkey')")
    )
    label = "Index, overlapping bulk loads: snowflake / sequence"
    report(label, sizes["snowflake"] / sizes["sequence"], detail)


def mariadb_indexes() -> None:
    keys = {
        "snowflake": ("BIGINT", next_id),
        "uuid7": ("UUID", lambda: uuid7().hex),
        "uuid4": ("UUID", lambda: uuid.uuid4().hex),
    }
    seconds, sizes = dict.fromkeys(keys, 0.0), {}
    for name, (kind, _) in keys.items():
        sql(f"CREATE TABLE by_{name} (id {kind} PRIMARY KEY, n INT, KEY (n))", "mariadb")
    with connections["mariadb"].cursor() as cursor:
        for start in range(0, ROWS, 5000):
            for name, (_, new) in keys.items():
                rows = [(new(), n) for n in range(start, start + 5000)]
                began = time.perf_counter()
                cursor.executemany(f"INSERT INTO by_{name} VALUES (%s, %s)", rows)
                seconds[name] += time.perf_counter() - began
    for name in keys:
        sql(f"ANALYZE TABLE by_{name}", "mariadb")
        sizes[name] = sql(
            "SELECT data_length, index_length FROM information_schema.tables "
            f"WHERE table_name = 'by_{name}'",
            "mariadb",
        )
    for base in ("uuid7", "uuid4"):
        for label, ours, theirs, unit in (
            ("clustered index", sizes["snowflake"][0] / MIB, sizes[base][0] / MIB, "MiB"),
            ("secondary index", sizes["snowflake"][1] / MIB, sizes[base][1] / MIB, "MiB"),
            ("insert time", seconds["snowflake"], seconds[base], "s"),
        ):
            detail = f"{ours:.1f} against {theirs:.1f} {unit}"
            report(f"MariaDB {label}: snowflake / {base}", ours / theirs, detail)


def function_against_nextval() -> None:
    with connection.schema_editor() as editor:
        state = ProjectState()
        CreateIdFunction(worker_id=1000).database_forwards("benchmarks", editor, state, state)
    sql("CREATE SEQUENCE counter")
    calls = {"function": "snowflake_next_id()", "nextval": "nextval('counter')"}
    for name, call in calls.items():
        sql(f"CREATE TABLE by_{name} (id bigint PRIMARY KEY DEFAULT {call})")

    def in_one_statement(name: str) -> float:
        return timed(lambda: sql(f"SELECT max({calls[name]}) FROM generate_series(1, 50000)")) / 5e4

    def single_inserts(name: str) -> float:
        return (
            timed(lambda: [sql(f"INSERT INTO by_{name} DEFAULT VALUES") for _ in range(500)]) / 500
        )

    for label, measure in (("Per call", in_one_statement), ("One-row INSERT", single_inserts)):
        rounds = Rounds({name: partial(measure, name) for name in calls}, 15)
        rounds.report(label, "function", "nextval")


def run() -> None:
    postgresql_indexes()
    mariadb_indexes()
    function_against_nextval()
