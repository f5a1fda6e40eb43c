"""A role needs rights on our own tables and nothing else, and those can be in its own schema."""

import json

import pytest

from django_snowflake import next_id, status
from django_snowflake.tickets import next_ticket
from tests.support.hosted import confined_role, limited_role
from tests.support.process import RemoteError
from tests.support.site import sqlite

TABLES = "SELECT schemaname || '.' || tablename FROM pg_tables WHERE tablename ~ 'snowflake|lease'"


@pytest.fixture
def vendor():
    return "postgresql"


@pytest.fixture
def sql(site, postgresql):
    return lambda statement: postgresql.sql(statement, site.database["NAME"])


@pytest.mark.parametrize(
    ("revoked", "sign"),
    [
        ("pg_stat_activity, pg_stat_replication, pg_database, pg_class, pg_extension", "timeline"),
        ("FUNCTION pg_postmaster_start_time", "timeline"),
        ("FUNCTION pg_current_wal_lsn", "start time"),
        ("FUNCTION pg_control_system, pg_postmaster_start_time", "table alone"),
    ],
)
def test_what_is_revoked_stops_nothing(site, postgresql, revoked, sign):
    site.use(limited_role(postgresql, site.database, revoked))
    site.snowflake(TICKET_BLOCK=1)
    process = site.process()
    assert process(lambda: [next_id() and next_ticket("t"), status().failures]) == [1, 0]
    report = json.loads(site.try_manage("snowflake", "doctor", "--json").stdout)
    assert [sign in each["goes_by"] for each in report["signs"].values()] == [True, True]


def test_a_project_that_is_confined_to_its_schema(site, postgresql, sql):
    site.use(confined_role(postgresql, site.database, "shop"))
    site.snowflake(LAYOUT="sharded", SHARDS={"0-9": "default"}, LEASE_TIMEOUT=1.5)
    assert "LEASE_TABLE" in site.refusal("snowflake_lease", "init")
    site.snowflake(LEASE_TABLE="shop.leases")
    assert '"shop"."django_snowflake_ticket"' in site.manage("snowflake_ticket", "init", "--sql")
    assert site.process()(lambda: next_id() and next_ticket("t")) == 1
    site.manage("snowflake_shard", "init")
    assert sorted(name for (name,) in sql(TABLES)) == [
        "shop.django_snowflake_shard",
        "shop.django_snowflake_ticket",
        "shop.leases",
    ]


@pytest.mark.parametrize(("first", "then"), [("public", "a"), ("a", "public"), ("a", "b")])
def test_no_second_table_is_made_beside_one_that_exists(site, sql, first, then):
    sql("CREATE SCHEMA a; CREATE SCHEMA b")
    for number, schema in enumerate((first, then), 1):
        site.snowflake(LEASE_TABLE=f"{schema}.leases", TICKET_BLOCK=1)
        assert site.process()(next_ticket, "t") == number
    assert sql(TABLES) == [(f"{first}.django_snowflake_ticket",)]
    assert f'"{first}".' in site.manage("snowflake_ticket", "init", "--sql")


def test_a_table_that_the_role_cannot_reach_is_not_made_again(site, postgresql, sql):
    site.process()(next_ticket, "t")
    site.use(confined_role(postgresql, site.database, "shop"))
    site.snowflake(LEASE_TABLE="shop.leases", LEASE_TIMEOUT=1.5)
    with pytest.raises(RemoteError, match="denied access"):
        site.process()(next_ticket, "t")
    assert sql(TABLES) == [("public.django_snowflake_ticket",)]


def test_a_table_in_public_is_found_without_the_catalog(site, postgresql, sql):
    site.snowflake(TICKET_BLOCK=1)
    site.process()(next_ticket, "t")
    site.use(limited_role(postgresql, site.database, "pg_class"))
    sql(f"CREATE SCHEMA shop AUTHORIZATION {site.database['NAME']}")
    site.snowflake(LEASE_TABLE="shop.leases")
    assert site.process()(next_ticket, "t") == 2


def test_a_database_uses_public_for_want_of_the_schema(site, sql):
    site.snowflake(LEASE_TABLE="elsewhere.leases")
    assert "Run CREATE SCHEMA first" in site.refusal("snowflake_lease", "init")
    site.settings(DATABASES={"default": sqlite(site.folder / "db"), "tickets": site.database})
    site.snowflake(TICKET_SERVERS="tickets")
    site.manage("snowflake_ticket", "init")
    assert sql(TABLES) == [("public.django_snowflake_ticket",)]
