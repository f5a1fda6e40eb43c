"""A coordinator and its workers. It is skipped where the extension is not installed."""

from contextlib import ExitStack

import psycopg
import pytest
from django.db import connection, migrations, models

from django_snowflake import decode, next_id
from django_snowflake.operations import BackdateIds
from django_snowflake.postgres import CreateIdFunction
from django_snowflake.tickets import next_ticket
from tests.support import writers
from tests.support.docs import blocks, save
from tests.support.process import RemoteError, together
from tests.support.remote import app
from tests.support.row_writers import await_more_rows, start_writing, stop_writing
from tests.support.servers import citus_nodes, join_citus
from tests.support.site import Site

GUIDE = blocks("docs/how-to/scale.md")


@pytest.fixture
def nodes():
    with citus_nodes(3) as nodes:
        yield nodes


@pytest.fixture
def sites(nodes, tmp_path):
    with ExitStack() as stack:
        sites = [stack.enter_context(Site(tmp_path / str(n.port), n.settings)) for n in nodes]
        for site in sites:
            site.snowflake(LEASE_POOL="0-2", TICKET_BLOCK=1, LEASE_TIMEOUT=20)
        yield sites


@pytest.mark.parametrize("tables_come_first", [False, True])
def test_one_lease_table_and_one_ticket_table_serve_every_node(nodes, sites, tables_come_first):
    issuing = []
    if tables_come_first:
        issuing += writers.start(sites[0], 1)
        issuing[0](next_ticket, "t")
    join_citus(*nodes)
    issuing += writers.start_each(sites[1:])
    if not tables_come_first:
        issuing += writers.start(sites[0], 1)
    tickets = together(issuing, lambda: [next_ticket("t") for _ in range(5)])
    assert sorted(sum(tickets, [1] * tables_come_first)) == list(range(1, 16 + tables_come_first))
    assert sorted(decode(id_).worker_id for id_ in together(issuing, next_id)) == [0, 1, 2]
    assert writers.finish(issuing) < 0.05  # No node was taken for another database.


def test_the_doctor_works_through_every_node(nodes, sites):
    join_citus(*nodes)
    sites[0].process()(next_ticket, "t")
    for site in sites:
        assert "ticket server default yes" in " ".join(site.manage("snowflake", "doctor").split())


def test_a_lease_through_a_worker_is_refused_if_it_would_not_be_durable(nodes, sites):
    join_citus(*nodes)
    nodes[0].sql("ALTER SYSTEM SET synchronous_commit = off")
    nodes[0].sql("SELECT pg_reload_conf()")
    assert "coordinator has synchronous_commit off" in sites[1].refusal("snowflake", "new")


def test_a_worker_that_cannot_reach_the_one_table_refuses(nodes, sites):
    join_citus(*nodes)
    sites[0].manage("snowflake_lease", "init")
    nodes[0].sql("CREATE ROLE app LOGIN; GRANT ALL ON django_snowflake_lease TO app")
    sites[1].use(nodes[1].settings | {"USER": "app"})
    sites[1].snowflake(LEASE_TIMEOUT=1)
    with pytest.raises(RemoteError, match="as its owner run: SELECT citus_add_local_table"):
        sites[1].process()(next_id)
    nodes[2].sql("CREATE TABLE django_snowflake_lease (worker_id bigint)")
    with pytest.raises(RemoteError, match="of its own"):
        sites[2].process()(next_id)
    nodes[2].sql("DROP TABLE django_snowflake_lease")
    nodes[0].sql("SELECT citus_add_local_table_to_metadata('django_snowflake_lease')")
    assert sites[1].process()(next_id) > 0


def write_both():
    return app.Event.objects.create().id, app.Line.objects.create(tenant=next_id() % 50).id


def test_the_guide(nodes, sites):
    join_citus(*nodes[:2])
    site = sites[0]
    save(GUIDE[0][1], site.folder)
    site.manage("makemigrations", "app")
    for _, code in GUIDE:
        save(code, site.folder)
    site.manage("migrate")

    @site.process()
    def _():
        from app.models import Line
        from django_snowflake.rest_framework import SnowflakeModelSerializer

        class LineSerializer(SnowflakeModelSerializer):
            class Meta:
                model = Line
                fields = ["pk", "tenant", "id", "total"]

        serializer = LineSerializer(data={"tenant": 7})
        assert serializer.is_valid(), serializer.errors
        line = serializer.save()
        assert serializer.data["pk"] == [7, str(line.id)]
        line.delete()
        connection.close()

    save(GUIDE[0][1], sites[1].folder)
    writing = [sites[0].process(), sites[1].process()]
    together(writing, start_writing, write_both)
    await_more_rows(writing)
    nodes[2].sql("CREATE EXTENSION citus")
    script = next(code for language, code in GUIDE if language == "sql")
    for statement in script.replace(
        "'worker-3', 5432", f"'127.0.0.1', {nodes[2].port}"
    ).splitlines():
        nodes[0].sql(statement)
    await_more_rows(writing)
    written = [pair for pairs in together(writing, stop_writing) for pair in pairs]
    for table, ids in zip(("app_event", "app_line"), zip(*written, strict=True), strict=True):
        assert nodes[2].sql(f"SELECT id FROM {table} ORDER BY id") == [(i,) for i in sorted(ids)]
        holders = (
            f"SELECT DISTINCT nodeport FROM citus_shards WHERE table_name = '{table}'::regclass"
        )
        assert len(nodes[0].sql(holders)) == 2

    site.next_migration(CreateIdFunction(worker_id=7))
    site.manage("migrate")
    assert decode(nodes[0].sql("SELECT snowflake_next_id()")[0][0]).worker_id == 7
    with pytest.raises(psycopg.Error, match="only on the coordinator"):
        nodes[1].sql("SELECT snowflake_next_id()")
    site.next_migration(
        migrations.AddField("event", "at", models.DateTimeField(null=True)),
        BackdateIds("event", "at"),
    )
    assert "Citus has distributed" in site.refusal("migrate")
