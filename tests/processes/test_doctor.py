import json
import re
import secrets
import shlex

import pytest

from django_snowflake import next_id
from django_snowflake.tickets import next_ticket
from tests.conftest import on
from tests.support import sharded
from tests.support.id_function import install
from tests.support.servers import free_port
from tests.support.site import sqlite


def examine(site):
    result = site.try_manage("snowflake", "doctor", "--json")
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == bool(report["problems"])
    return report["tried"], " ".join(report["problems"])


def test_doctor(site):
    site.snowflake(LEASE_POOL="0-1")
    site.process()(next_id)
    output = site.manage("snowflake", "doctor")
    for line in ("years left", "size 2, active 1,", "Best source: database default", "No problems"):
        assert line in output

    site.manage("snowflake_lease", "reserve")
    down = {"ENGINE": "django.db.backends.postgresql", "NAME": "x", "HOST": "127.0.0.1"}
    site.settings(DATABASES={"default": site.database, "down": down | {"PORT": free_port()}})
    site.snowflake(LEASE_TTL="never")
    result = site.try_manage("snowflake", "doctor", "--json")
    assert result.returncode == 1
    setting, pool, database = json.loads(result.stdout)["problems"]
    assert ("LEASE_TTL" in setting, "2 of the pool's 2" in pool, "'down'" in database) == (1, 1, 1)


def test_doctor_sees_a_fixed_worker_id_that_others_may_lease(site):
    site.manage("snowflake", "new")
    site.snowflake(WORKER_ID=7)
    assert "snowflake_lease reserve 7" in site.refusal("snowflake", "doctor")
    site.manage("snowflake_lease", "reserve", 7)
    assert "No problems" in site.manage("snowflake", "doctor")


def test_it_takes_a_lease_and_gives_it_back(site):
    site.snowflake(LEASE_POOL="3", LEASE_TIMEOUT=1.5, PUBLIC_ID_KEYS="secret-" * 5)
    output = site.manage("snowflake", "doctor")
    assert "a lease yes" in " ".join(output.split())
    assert "secret-" not in output
    assert site.leases()[3]["state"] == "free"
    site.manage("snowflake_lease", "reserve", 3)
    tried, problems = examine(site)
    assert tried == {"a lease": False}
    assert "All 1 worker IDs of the pool are in use" in problems


def test_silenced_checks_are_left_out_unless_they_stop_every_id(site):
    site.settings(SILENCED_SYSTEM_CHECKS=["django_snowflake.E002"])
    site.snowflake(LAYOUT="instagram")
    assert "no worker bits" in examine(site)[1]
    site.settings(SILENCED_SYSTEM_CHECKS=["django_snowflake.E002", "django_snowflake.E005"])
    assert examine(site) == ({}, "")
    site.snowflake(LEESE_TTL=5)
    assert 'Did you mean "LEASE_TTL"' in examine(site)[1]


def test_it_tries_the_state_file_and_creates_none(site):
    site.snowflake(WORKER_ID=7, STATE_DIR=str(site.folder / "settings.py/state"))
    assert "nothing can be created in" in examine(site)[1]
    site.snowflake(STATE_DIR=str(site.folder / "state"))
    assert examine(site) == ({"worker ID 7": True}, "")
    site.write("state/worker-7.state", "")
    assert "is damaged" in examine(site)[1]


def test_it_tries_each_ticket_server_and_uses_up_no_number(site):
    servers = {alias: sqlite(site.folder / alias) for alias in "ab"}
    site.settings(DATABASES={"default": site.database, **servers})
    site.snowflake(TICKET_SERVERS="a,b", TICKET_BLOCK=1)
    assert examine(site)[1] == ""
    assert site.process()(lambda: [next_ticket("t"), next_ticket("t")]) == [1, 2]
    (site.folder / "b-snowflake").unlink()
    tried, problems = examine(site)
    assert tried == {"a lease": True, "ticket server a": True, "ticket server b": False}
    assert "'b' is not the one that has been server 2 of 2" in problems


@pytest.mark.slow
@on("postgresql")
def test_it_finds_a_ticket_server_that_takes_no_writes(site, postgresql):
    site.snowflake(WORKER_ID=7)
    assert site.process()(lambda: next_ticket("t")) == 1
    assert examine(site) == ({"worker ID 7": True, "ticket server default": True}, "")
    postgresql.sql(f"ALTER DATABASE {site.database['NAME']} SET default_transaction_read_only = on")
    assert "is read-only" in examine(site)[1]


@pytest.mark.slow
@on("postgresql")
def test_with_a_role_that_has_few_rights(site, postgresql):
    site.migrate()
    site.process()(lambda: next_ticket("t"))
    role, name = f"role_{secrets.token_hex(4)}", site.database["NAME"]
    postgresql.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'x'")
    postgresql.sql(f"GRANT SELECT, INSERT, UPDATE ON django_snowflake_lease TO {role}", name)
    postgresql.sql(f"GRANT SELECT, UPDATE ON django_snowflake_ticket TO {role}", name)
    site.use(site.database | {"USER": role, "PASSWORD": "x"})
    assert examine(site)[0] == {"a lease": True, "ticket server default": False}
    postgresql.sql(f"GRANT INSERT ON django_snowflake_ticket TO {role}", name)
    assert examine(site)[1] == ""


@pytest.mark.slow
@on("postgresql")
def test_it_looks_for_id_functions_and_their_reservations(site, postgresql):
    install(site)
    assert examine(site) == ({"a lease": True, "the ID functions in default": True}, "")
    site.snowflake(LEASE_TABLE="other", LEASE_POOL="0-6")
    cure = re.search("which is not reserved.*`manage.py (.*)`", examine(site)[1])[1]
    site.manage(*shlex.split(cure))
    assert examine(site)[1] == ""
    site.snowflake(WORKER_ID=7)
    assert "has this host's WORKER_ID" in examine(site)[1]
    postgresql.sql("DROP FUNCTION snowflake_next_id CASCADE", site.database["NAME"])
    assert "lacks the ID function" in examine(site)[1]


@pytest.mark.slow
def test_it_tries_each_shard(site, new_database, postgresql):
    east, west = new_database("postgresql"), new_database("postgresql")
    shards = {"0-1": "east", "2-3": "west"}
    sharded.set_up(site, east, west, "instagram", shards)
    site.settings(SILENCED_SYSTEM_CHECKS=[f"django_snowflake.W{n:03}" for n in range(1, 12)])
    tried, problems = examine(site)
    assert (tried["the shards in east"], tried["the shards in west"], problems) == (True, True, "")

    site.snowflake(SHARDS={"0-1": "west", "2-3": "east"})
    assert "holds the shards 0-1, but" in examine(site)[1]
    site.snowflake(SHARDS=shards)
    postgresql.sql(f"ALTER DATABASE {west['NAME']} SET default_transaction_read_only = on")
    assert "'west' failed (cannot execute INSERT in a read-only" in examine(site)[1]
    postgresql.sql("DROP SCHEMA shard_1 CASCADE", east["NAME"])
    site.settings(DATABASES=site.setting("DATABASES") | {"west": new_database("postgresql")})
    tried, problems = examine(site)
    assert (tried["the shards in east"], tried["the shards in west"]) == (False, False)
    assert "'east' lacks the ID functions of the shards 1." in problems
    assert "'west' lacks the table" in problems


@pytest.mark.slow
@on()
def test_sound_shards_and_ticket_servers_pass_on_every_database(site, vendor, new_database):
    east, west = (
        sqlite(site.folder / name) if vendor == "sqlite" else new_database(vendor) for name in "ew"
    )
    sharded.set_up(site, east, west)
    site.snowflake(TICKET_SERVERS="east,west")
    assert list(examine(site)[0].values()) == [True] * 5


def test_it_says_which_models_get_snowflakes_and_why_the_others_count(site):
    contrib = ["django.contrib.auth", "django.contrib.contenttypes"]
    site.settings(INSTALLED_APPS=[*contrib, "django_snowflake", "app"])
    site.write(
        "app/models.py",
        "from django.contrib.auth.models import Group\n"
        "from django.db import models\n"
        "class Post(models.Model): pass\n"
        "class Kept(models.Model): pass\n"
        "class Own(models.Model): id = models.AutoField(primary_key=True)\n"
        "class Team(Group): pass\n",
    )
    output = site.manage("snowflake", "doctor")
    assert "Models with snowflake keys: none." in output
    assert "app goes on counting, because DEFAULT_AUTO_FIELD is BigAutoField: Post, Kept." in output
    site.adopt()
    site.snowflake(KEEP_COUNTING={"app.Kept": "BigAutoField"})
    keys = json.loads(site.manage("snowflake", "doctor", "--json"))["keys"]
    assert keys["snowflakes"] == ["app.Post"]
    assert {group["models"][-1]: group["reason"] for group in keys["counting"]} == {
        "User": "the app's AppConfig sets default_auto_field",
        "ContentType": "the app's AppConfig sets default_auto_field",
        "Kept": 'SNOWFLAKE["KEEP_COUNTING"] names it',
        "Own": "the model declares its own key",
        "Team": "the key is that of auth.Group",
    }
