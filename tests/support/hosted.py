"""PostgreSQL servers that are set up to behave as hosted ones do."""

import subprocess
from contextlib import contextmanager

from .servers import Postgres, wait_for

WAL_FUNCTIONS = "pg_walfile_name, pg_current_wal_lsn, pg_last_wal_replay_lsn"


def limited_role(server, database, revoked="", role=None):
    """An entry of DATABASES for a role that may use the schema public, but not what is revoked."""
    name = role or database["NAME"]
    server.sql(
        f"CREATE ROLE {name} LOGIN PASSWORD 'x'; GRANT ALL ON SCHEMA public TO {name}; "
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {name}; "
        f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {name}; "
        + (f"REVOKE ALL ON {revoked} FROM PUBLIC" if revoked else ""),
        database["NAME"],
    )
    return database | {"USER": name, "PASSWORD": "x"}


def confined_role(server, database, schema):
    """An entry of DATABASES for a role that owns one schema, and has no right to any other."""
    name = database["NAME"]
    server.sql(
        f"CREATE ROLE {name} LOGIN PASSWORD 'x'; CREATE SCHEMA {schema} AUTHORIZATION {name}; "
        f"ALTER ROLE {name} SET search_path = {schema}; REVOKE ALL ON SCHEMA public FROM PUBLIC",
        name,
    )
    return database | {"USER": name, "PASSWORD": "x"}


@contextmanager
def neon_like():
    """Commits wait for a standby that pg_stat_replication does not show."""
    with Postgres() as server:
        server.sql(
            "SET allow_system_table_mods = on; CREATE OR REPLACE VIEW "
            "pg_catalog.pg_stat_replication AS "
            + server.sql("SELECT pg_get_viewdef('pg_stat_replication')")[0][0].rstrip(";")
            + " WHERE false",
            "template1",
        )
        set_branch(server, "a" * 32)
        (server.folder / "wal").mkdir()
        (server.folder / "wal").chmod(0o777)
        address = f"postgres://postgres@127.0.0.1:{server.port}?application_name=walproposer"
        command = [server.binaries / "pg_receivewal", "--synchronous", "-Dwal", "-d", address]
        with subprocess.Popen(
            command, cwd=server.folder, user=server.user, stderr=subprocess.DEVNULL
        ) as receiver:
            try:
                server.sql("ALTER SYSTEM SET synchronous_standby_names = walproposer")
                server.sql("SELECT pg_reload_conf()")
                await_standby(server)
                yield server
            finally:
                receiver.kill()


def await_standby(server):
    wait_for(lambda: server.sql("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"))


def set_branch(server, branch):
    with (server.folder / "data/postgresql.conf").open("a") as settings:
        settings.write(f"neon.timeline_id = '{branch}'\n")
    server.sql("SELECT pg_reload_conf()")
    wait_for(lambda: server.sql("SELECT current_setting('neon.timeline_id', true)") == [(branch,)])


def role_with_connections(server, database, count):
    """An entry of DATABASES for a role that may have only so many connections at once."""
    name = database["NAME"]
    if "postgresql" in database["ENGINE"]:
        entry = limited_role(server, database)
        server.sql(f"ALTER ROLE {name} CONNECTION LIMIT {count}")
        return entry
    for host in ("%", "localhost"):
        server.sql(
            f"CREATE USER {name}@'{host}' IDENTIFIED BY 'x' WITH MAX_USER_CONNECTIONS {count}"
        )
        server.sql(f"GRANT ALL ON {name}.* TO {name}@'{host}'")
    return database | {"USER": name, "PASSWORD": "x"}
