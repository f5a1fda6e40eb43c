import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from django.db import DatabaseError
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

from ..core.errors import WorkerUnavailable
from . import citus
from .dialect import Dialect, Fault, Identity, Params, Settings
from .read_timeout import read_timeout
from .session import Session, Unreachable

_MARK = "/* django_snowflake */"  # Tells our statements apart in pg_stat_activity.

# pg_control_checkpoint() also has the timeline, but is out of date just after a promotion.
_TIMELINE = (
    "CASE WHEN pg_is_in_recovery() THEN '' ELSE left(pg_walfile_name(pg_current_wal_lsn()), 8) END"
)
_SERVER = (
    "concat(pg_last_wal_replay_lsn() IS NOT NULL, ' server ', "
    f"(SELECT system_identifier FROM pg_control_system()), ' timeline ', {_TIMELINE})"
)
_NO_SERVER = "'f server unknown'"
# Hosted and compatible databases may lack those functions, forbid them, or keep no such log.
_UNSUPPORTED = ("0A000", "42501", "42883", "55000")


class PostgreSQL(Dialect):
    now = "SELECT EXTRACT(EPOCH FROM clock_timestamp()) * 1000"
    codes: Mapping[object, Fault] = {
        "25006": "read-only",
        "40001": "conflict",
        "40P01": "conflict",
        "42501": "denied",
        "42P01": "missing",
        "53100": "full",
    }
    phrases: Mapping[str, Fault] = {
        "authentication failed": "password",
        "no password supplied": "password",
        "too many clients": "crowded",
        "too many connections": "crowded",
        "remaining connection slots": "crowded",
        "max_client_conn": "crowded",
    }

    def __init__(self) -> None:
        self._without_server_identity: set[str] = set()

    def private_settings(self, settings: Settings, timeout: float) -> Settings:
        options = {"pool": None, "server_side_binding": False, "prepare_threshold": None}
        options = settings["OPTIONS"] | options | {"connect_timeout": max(2, math.ceil(timeout))}
        options.pop("cursor_factory", None)
        return settings | {"OPTIONS": options}

    def quote(self, table: str) -> str:
        # Without a schema, clients with different search_paths would each create a table.
        return super().quote(table if "." in table else f"public.{table}")

    def code(self, error: BaseException) -> object:
        return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)

    def begin(self, session: Session) -> None:
        session.cluster = citus.role(session)

    def open_table(self, session: Session, table: str) -> None:
        if session.cluster == "worker":
            citus.open_table(session, self.quote(table))

    def create_table(self, session: Session, table: str, sql: str) -> None:
        if session.cluster == "worker":
            citus.share(session, self.quote(table), sql)
        else:
            session.write(sql)

    def identity(self, session: Session, table: str) -> Identity | None:
        if session.alias in self._without_server_identity:
            return self._identity(session, table, _NO_SERVER)
        try:
            return self._identity(session, table, _SERVER)
        except DatabaseError as error:
            if self.code(error.__cause__ or error) not in _UNSUPPORTED:
                raise
        identity = self._identity(session, table, _NO_SERVER)
        self._without_server_identity.add(session.alias)
        return identity

    def _identity(self, session: Session, table: str, server: str) -> Identity | None:
        quoted = self.quote(table)
        oid = citus.storage_oid(quoted) if session.cluster else "c.oid"
        query = (
            f"SELECT concat_ws(' ', c.relhasindex, {server}, 'database', d.oid, 'table', {oid}) "
            "FROM pg_class c, pg_database d WHERE d.datname = current_database() "
            f"AND c.oid = to_regclass('{quoted}')"
        )
        if session.cluster == "worker":
            found = citus.on_coordinator(session, query)
        else:
            found = "".join(text for (text,) in session.read(query))
        if not found:
            return None
        has_key, recovered, text = found.split(" ", 2)
        if has_key != "t":
            # pg_restore adds the key last. Until then two processes could insert the same row.
            raise WorkerUnavailable(
                f"The table {table} in the database {session.alias!r} has no primary key. If a "
                "restore is under way, wait for it. If one failed, run it again."
            )
        return Identity(text, recovered == "t" and " timeline 00000001 " not in text)

    def check_writable(self, session: Session) -> None:
        """A commit waits for a synchronous standby for ever, and no timeout ends that wait."""
        if session.cluster == "worker":
            citus.check_durable(session)
        stuck = session.read(
            "SELECT names FROM current_setting('synchronous_standby_names', true) names "
            "WHERE names <> '' AND NOT pg_is_in_recovery() AND ("
            "NOT EXISTS (SELECT FROM pg_stat_replication) OR EXISTS ("
            "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND starts_with(query, %s) "
            "AND query_start < now() - %s * interval '1 second'))",
            [_MARK, session.timeout * 0.9],
        )
        if stuck:
            raise Unreachable(
                f"The database {session.alias!r} cannot commit, because its synchronous standby "
                f"({stuck[0][0]}) does not answer. Bring that back, or take it out of "
                "synchronous_standby_names."
            )

    @contextmanager
    def connected(
        self, wrapper: BaseDatabaseWrapper, params: Settings, timeout: float
    ) -> Iterator[None]:
        with super().connected(wrapper, params, timeout), read_timeout(wrapper, timeout):
            yield

    def execute(self, cursor: CursorWrapper, sql: str, params: Params, timeout: float) -> None:
        # The settings and the statement go in one message, which PostgreSQL runs as one
        # transaction. So a client that is paused holds no lock, and no setting is left behind on
        # a connection that pgbouncer gives to somebody else.
        setup = (
            f"{_MARK} SET LOCAL synchronous_commit = on; "
            f"SET LOCAL statement_timeout = {math.ceil(timeout * 1000)}; "
        )
        # The role that logged in is the one that may see its own sessions.
        role = cursor.db.settings_dict["OPTIONS"].get("assume_role")
        if role and "pg_stat_activity" not in sql:
            setup, params = setup + "SET LOCAL ROLE %s; ", [role, *params]
        cursor.execute(setup + sql, params)
        if cursor.db.Database.__name__ == "psycopg":  # psycopg2 is at the last result already.
            while cursor.nextset():
                pass
