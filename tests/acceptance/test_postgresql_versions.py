"""What only the oldest or the newest PostgreSQL has. `make postgresql` runs the rest on both."""

import os
import time
from pathlib import Path

import django
import pytest
from django.core.management import call_command

from tests.support import hosted, schemas, sharded
from tests.support.blog import BIG_AUTO_FIELD, change, fill
from tests.support.remote import app
from tests.support.servers import Postgres, missing, wait_for
from tests.support.site import Site

WIDEN = ("snowflake", "widen", "--noinput")
oldest = pytest.mark.parametrize("server", [14], indirect=True)
newest = pytest.mark.parametrize("server", [18], indirect=True)


@pytest.fixture
def server(request, monkeypatch):
    if request.param == 14 and django.VERSION >= (6, 1):
        pytest.skip("Django 6.1 needs PostgreSQL 15")
    folder = Path(f"{os.environ.get('POSTGRESQL')}-{request.param}", "bin")
    if not folder.exists():
        missing(f"PostgreSQL {request.param}")
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    with Postgres() as server:
        yield server


@pytest.fixture
def narrow(server, tmp_path):
    """A project whose models have 64-bit keys, while its tables do not."""
    with Site(tmp_path, server.new_database()) as site:
        site.settings(DEFAULT_AUTO_FIELD="django.db.models.AutoField")
        change(site, early=False)
        site.manage("migrate")
        site.process()(fill)
        site.settings(DEFAULT_AUTO_FIELD=BIG_AUTO_FIELD)
        site.sql = lambda statement: server.sql(statement, site.database["NAME"])
        yield site


def give_tables_to(site, role):
    for (table,) in site.sql("SELECT tablename FROM pg_tables WHERE tablename ~ '^app_'"):
        site.sql(f"ALTER TABLE {table} OWNER TO {role}")


@newest
def test_new_forms_of_constraints_are_refused_before_the_copy(narrow):
    narrow.sql(
        "CREATE EXTENSION btree_gist; CREATE TABLE t (n int REFERENCES app_tag, r int4range)"
    )
    for definition in (
        "FOREIGN KEY (n) REFERENCES app_tag NOT ENFORCED",
        "UNIQUE (n, r WITHOUT OVERLAPS)",
        "CHECK (n > 0) NOT ENFORCED",
        "NOT NULL n NO INHERIT",
    ):
        narrow.sql(f"ALTER TABLE t ADD CONSTRAINT c {definition}")
        before = schemas.dump(narrow.database)
        output = narrow.refusal(*WIDEN)
        assert "The constraint c of t has a form that this command cannot rebuild" in output
        assert "Validate it first" not in output
        assert schemas.dump(narrow.database) == before
        narrow.sql("ALTER TABLE t DROP CONSTRAINT c")
    narrow.manage(*WIDEN)


@newest
def test_transaction_timeout_does_not_end_an_index_build(narrow, server):
    name, process = narrow.database["NAME"], narrow.process()
    with server.connect(name) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")  # A build waits for it.
        narrow.sql(f"ALTER DATABASE {name} SET transaction_timeout = 500")
        process.send(call_command, *WIDEN)
        wait_for(lambda: narrow.sql("SELECT 1 FROM pg_index WHERE NOT indisvalid"))
        time.sleep(1)
    process.receive()
    assert narrow.sql("SELECT DISTINCT pg_typeof(id)::text FROM app_post") == [("bigint",)]


@newest
def test_a_member_who_cannot_become_the_owner_is_refused_by_the_plan(narrow, server):
    narrow.use(hosted.limited_role(server, narrow.database, role="member"))
    narrow.sql(
        "CREATE ROLE owner; GRANT ALL ON SCHEMA public TO owner; "
        "GRANT owner TO member WITH SET FALSE"
    )
    give_tables_to(narrow, "owner")
    assert "Run the command as owner" in narrow.refusal("snowflake", "widen", "--plan")


@oldest
def test_the_advice_for_triggers_suits_the_version(narrow, server):
    narrow.use(hosted.limited_role(server, narrow.database, role="owner"))
    give_tables_to(narrow, "owner")
    narrow.sql("CREATE RULE r AS ON UPDATE TO app_tag DO ALSO NOTIFY changed")
    output = narrow.refusal(*WIDEN)
    assert ("only a superuser may" in output, "GRANT SET" in output) == (True, False)
    narrow.use(narrow.database)
    narrow.manage(*WIDEN)


@newest
def test_a_move_by_a_role_that_cannot_read_a_sequence_deletes_nothing(server, site):
    east, west, north = (server.new_database() for _ in range(3))
    sharded.set_up(site, east, west, shards={"0-6": "east", "7-13": "west"})
    server.sql("ALTER TABLE app_photo ADD n serial", west["NAME"])
    site.process()(lambda: app.Photo.objects.create(user_id=9).pk)
    limited = hosted.limited_role(server, west)
    site.settings(DATABASES=site.setting("DATABASES") | {"west": limited, "north": north})
    output = site.refusal("snowflake_shard", "move", 9, "--to", "north")
    assert "lacks SELECT or UPDATE on the sequence app_photo_n_seq" in output
    assert server.sql("SELECT n FROM app_photo", west["NAME"]) == [(1,)]
