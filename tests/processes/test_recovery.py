"""What a process does while it cannot lease, and when it has no need to."""

import fcntl
import os
import sqlite3
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from django.db import connection, connections
from django.test import override_settings

from django_snowflake import decode, next_id, next_ids, release, reset, status
from django_snowflake.tickets import next_ticket
from tests.conftest import on
from tests.support.process import seconds_until_refused, together
from tests.support.proxy import Proxy
from tests.support.releases import RELEASE_1_2, release_env
from tests.support.remote import app
from tests.support.servers import AS_ROOT, wait_for


def ready():
    return status().ready


@on("postgresql")
@pytest.mark.parametrize("fault", ["refusing", "silent"])
def test_after_one_timeout_calls_fail_at_once_and_the_process_comes_back_by_itself(site, fault):
    with Proxy(site.database) as proxy:
        site.use(proxy.settings)
        site.snowflake(LEASE_TIMEOUT=0.8)
        process = site.process()
        assert process(ready)
        proxy.mode = fault
        for ask in (lambda: app.Post().pk, lambda: next_ticket("t")):
            waits = [process(seconds_until_refused, ask)[0] for _ in range(4)]
            assert waits[0] > 0.7 > sum(waits[1:])
        assert not process(ready)
        proxy.mode = "open"
        wait_for(lambda: process(ready))
        assert process(lambda: status().last_error) is None


def test_a_state_file_that_is_mended_makes_the_process_ready_again(site):
    site.snowflake(WORKER_ID=7, STATE_DIR=str(site.folder))
    site.write("worker-7.state", "damaged")
    process = site.process()
    process(seconds_until_refused, next_id)
    assert not process(ready)
    (site.folder / "worker-7.state").unlink()
    assert process(ready)


def test_a_process_is_not_ready_while_the_state_file_is_locked(site):
    site.snowflake(WORKER_ID=7)
    process = site.process()
    process(next_id)
    with (site.folder / "state/worker-7.state").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert not process(ready)
    assert process(ready)


@pytest.mark.skipif(not AS_ROOT, reason="only root can be two users")
def test_two_accounts_share_the_state_file_of_a_folder_that_their_group_can_write(site):
    def issue_as(user):
        next_id()  # Nothing can be imported once this process has given up its rights.
        reset()
        os.setgid(60000)
        os.setuid(user)
        with override_settings(SNOWFLAKE={"WORKER_ID": 7, "STATE_DIR": folder}):
            return [id_ for _ in range(200) for id_ in next_ids(16)]

    site.snowflake(WORKER_ID=7)
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 0, 60000)
        Path(folder).chmod(0o2770)
        web, cron = site.processes(2)
        web.send(issue_as, 60001)
        cron.send(issue_as, 60002)
        assert len({*web.receive(), *cron.receive()}) == 2 * 200 * 16
        web.kill()
        cron.kill()


def test_the_state_file_of_1_2_stays_in_use(site):
    site.snowflake(WORKER_ID=7, STATE_DIR=None)
    old = site.process(**release_env(site, RELEASE_1_2), XDG_STATE_HOME=str(site.folder))
    old(next_id)
    assert "STATE_DIR" in site.refusal("check")
    site.snowflake(STATE_DIR=str(site.folder / "django_snowflake"))
    batches = together([old, site.process()], lambda: [next_id() for _ in range(100_000)])
    assert len({*batches[0], *batches[1]}) == 200_000
    assert len(list(site.folder.rglob("*.state"))) == 1


def test_a_lease_starts_short_only_in_a_pool_too_small_to_share_and_grows_to_the_ttl(site):
    site.snowflake(LEASE_TTL=6, LEASE_POOL="0-7")
    assert site.process()(lambda: next_id() and status().seconds_left) > 3
    site.snowflake(LEASE_POOL="0-6")
    process = site.process()
    assert process(lambda: next_id() and status().seconds_left) <= 1.01
    wait_for(lambda: process(lambda: status().seconds_left) > 2)


@on("postgresql")
def test_an_outage_just_after_the_first_id_is_ridden_out(site):
    with Proxy(site.database) as proxy:
        site.use(proxy.settings)
        process = site.process()
        first = process(next_id)
        proxy.mode = "refusing"
        assert process(lambda: time.sleep(1.2) or next_id()) > first


def test_forks_that_never_release_do_not_use_up_the_pool(site):
    site.snowflake(LEASE_POOL="0-7", LEASE_TTL=600)

    def run_jobs():
        for _ in range(12):
            if (pid := os.fork()) == 0:
                try:
                    os._exit(next_id() < 0)
                finally:
                    os._exit(1)
            assert os.waitpid(pid, 0)[1] == 0
        return next_id()

    assert site.process()(run_jobs) > 0


def test_an_idle_lease_is_given_back_and_a_later_id_takes_a_new_one(site):
    site.snowflake(LEASE_IDLE=0.3)
    process = site.process()
    first = process(next_id)
    wait_for(lambda: process(lambda: (status().mode, threading.active_count())) == ["idle", 1])
    assert site.leases()[decode(first).worker_id]["state"] == "free"
    assert process(next_id) > first
    assert process(lambda: release() or (status().mode, status().ready)) == ["idle", True]


@on("mariadb")
def test_a_rotated_password_is_used_and_a_wrong_one_is_named(site, mariadb):
    user = site.database["NAME"]
    mariadb.sql(f"GRANT ALL ON {user}.* TO {user}@localhost IDENTIFIED BY 'first'")
    site.use(site.database | {"USER": user, "PASSWORD": "first"})
    site.snowflake(LEASE_TTL=0.3, LEASE_TIMEOUT=1.5, TICKET_BLOCK=1)
    process = site.process()
    process(lambda: (next_id(), next_ticket("t")))
    mariadb.sql(f"ALTER USER {user}@localhost IDENTIFIED BY 'second'")
    wait_for(lambda: not process(ready))
    assert "refused the user or the password" in process(seconds_until_refused, next_id)[1]
    process(lambda: connection.settings_dict.update(PASSWORD="second"))
    assert process(lambda: next_id() and next_ticket("t")) == 2


@on("postgresql")
@pytest.mark.parametrize(
    ("code", "times", "message"),
    [("40001", 3, None), ("40001", 10**6, "write conflicts"), ("53100", 10**6, "full disk")],
)
def test_a_write_conflict_is_retried_quietly_and_other_faults_are_named(
    site, postgresql, code, times, message
):
    site.snowflake(LEASE_TIMEOUT=1.5)
    site.manage("snowflake_lease", "init")
    postgresql.sql(
        f"""
        CREATE SEQUENCE tries;
        CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('tries') <= {times} THEN RAISE SQLSTATE '{code}'; END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER fail BEFORE INSERT ON django_snowflake_lease FOR ROW EXECUTE FUNCTION fail()
        """,
        site.database["NAME"],
    )
    process = site.process()
    if message:
        process(seconds_until_refused, next_id)
        assert message in wait_for(lambda: process(lambda: status().last_error))
    else:
        assert process(lambda: next_id() and status().failures) == 0
        assert process.log == ""


@on("mysql")
def test_group_replications_conflict_is_retried(site, mysql):
    site.manage("snowflake_lease", "init")
    mysql.sql(
        "CREATE TRIGGER fail BEFORE INSERT ON django_snowflake_lease FOR EACH ROW BEGIN "
        "SET @tries = COALESCE(@tries, 0) + 1; "
        "IF @tries <= 3 THEN SIGNAL SQLSTATE '40000' SET MYSQL_ERRNO = 3101; END IF; END",
        site.database["NAME"],
    )
    assert site.process()(lambda: next_id() and status().failures) == 0


@on("postgresql")
def test_a_server_with_no_connection_to_spare_is_named(site, postgresql):
    role = site.database["NAME"]
    postgresql.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'x' CONNECTION LIMIT 0")
    site.use(site.database | {"USER": role, "PASSWORD": "x"})
    site.snowflake(LEASE_TIMEOUT=1.5)
    assert "no connection to spare" in site.refusal("snowflake", "new")


def test_a_read_only_folder_is_named(site):
    site.snowflake(LEASE_TIMEOUT=1.5)
    process = site.process()

    @process
    def _():
        connections["default"]  # Its backend is imported while the files can still be read.
        site_folder = os.open(".", os.O_RDONLY)
        os.fchmod(site_folder, 0o555)
        if AS_ROOT:  # Root may write anywhere.
            os.seteuid(65534)

    message = process(seconds_until_refused, next_id)[1]
    process(os.seteuid, os.geteuid())
    site.folder.chmod(0o755)
    assert "write to the database's folder" in message


@on("postgresql")
def test_a_table_in_mid_restore_is_neither_used_nor_made_again(site, postgresql):
    def sql(statement):
        return postgresql.sql(statement, site.database["NAME"])

    site.snowflake(LEASE_TTL=0.3, LEASE_TIMEOUT=1.5)
    process = site.process()
    process(next_id)
    for step, cause in [
        ("ALTER TABLE django_snowflake_lease RENAME TO gone", "has gone"),
        ("CREATE TABLE django_snowflake_lease AS SELECT * FROM gone", "no primary key"),
    ]:
        sql(step)
        wait_for(lambda cause=cause: cause in (process(lambda: status().last_error) or ""))
    sql("ALTER TABLE django_snowflake_lease ADD PRIMARY KEY (worker_id)")
    wait_for(lambda: "may have lost writes" in process.log)


@pytest.mark.slow
def test_a_process_notices_that_a_file_has_gone_back(site):
    site.snowflake(LEASE_TTL=0.6, LEASE_TIMEOUT=1.5, TICKET_BLOCK=1)
    process = site.process()
    assert process(lambda: [next_id() and next_ticket("t") for _ in range(3)]) == [1, 2, 3]
    with closing(sqlite3.connect(f"{site.database['NAME']}-snowflake")) as file, file:
        file.execute("UPDATE django_snowflake_ticket SET high_water = 1 WHERE name = 't'")
        file.execute("DELETE FROM django_snowflake_lease WHERE worker_id >= 0")
    assert [asking(next_ticket, "t") for asking in (process, site.process())] == [
        1_000_004,
        1_000_005,
    ]
    wait_for(lambda: "To keep clear of forgotten leases" in process.log)


def test_the_test_environment_in_a_shell_still_leases(site):
    site.process()(next_ticket, "t")

    def as_the_tutorial_teaches():
        from django.test.utils import setup_databases, setup_test_environment

        setup_test_environment()
        live = next_id() and status().mode, next_ticket("t")
        setup_databases(0, interactive=False)  # A test runner of the project's own.
        time.sleep(0.01)
        return live, next_id() and status().mode

    (mode, ticket), mode_on_test_databases = site.process()(as_the_tutorial_teaches)
    assert (mode, ticket > 1, mode_on_test_databases) == ("leased", True, "memory")


@pytest.mark.parametrize("disguise", ["mock", "pytest's helpers", "another live database"])
def test_a_script_is_not_taken_for_a_test_run(site, disguise):
    def script():
        from unittest import mock

        from django.db import connection
        from django.test.utils import setup_test_environment

        def issue(*args):
            return next_id() and status().mode

        setup_test_environment()
        if disguise == "mock":
            return mock.patch("os.getcwd")(issue)()
        if disguise == "pytest's helpers":
            modes = []
            with pytest.raises(ValueError, check=lambda error: modes.append(issue()) or True):
                int("a")
            return modes[0]
        connection.settings_dict["NAME"] += ".tenant"
        return issue()

    assert site.process()(script) == "leased"


@pytest.mark.parametrize("options", [{"WORKER_ID": 7}, {"LEASE_POOL": "0"}])
@pytest.mark.slow
def test_a_test_and_its_subprocess_have_different_worker_ids(site, options):
    site.snowflake(**options)
    site.install("app/tests.py", "tests_with_a_subprocess")
    site.manage("test", "app")
