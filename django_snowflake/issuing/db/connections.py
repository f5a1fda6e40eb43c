"""Private connections: one for each operation, outside any transaction, pool or router."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django import db
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.utils import load_backend

from ...core.errors import Refused, Unreachable, WorkerUnavailable
from .dialect import Dialect, Fault, Settings
from .mysql import MySQL, MySQLSession
from .postgresql import PostgreSQL, PostgreSQLSession
from .session import Session
from .sqlite import SQLite

DIALECTS: dict[str, Dialect] = {"postgresql": PostgreSQL(), "mysql": MySQL(), "sqlite": SQLite()}
_SESSIONS = {"postgresql": PostgreSQLSession, "mysql": MySQLSession, "sqlite": Session}

# These backends keep one pool for each alias, and would put a private connection into it.
_POOLING_PACKAGES = ("dj_db_conn_pool.", "django_db_geventpool.", "django_postgrespool2.")


class Database:
    """An entry of DATABASES."""

    command = "snowflake_lease"  # Its `init` creates the table that is used here.
    holds = "leases"
    cure_for_unfit = (
        'Set SNOWFLAKE["LEASE_DATABASE"] to a PostgreSQL, MySQL, MariaDB or SQLite file database, '
        'or give each host its own SNOWFLAKE["WORKER_ID"].'
    )

    def __init__(self, alias: str, timeout: float) -> None:
        self.alias = alias
        self.timeout = timeout
        self._entry: Settings = db.connections.settings[alias]
        self.name = self._entry["NAME"]
        self._wrapper_class: type[BaseDatabaseWrapper] = load_backend(
            self._entry["ENGINE"]
        ).DatabaseWrapper
        self.vendor = self._wrapper_class.vendor

    @property
    def _settings(self) -> Settings:
        # A project may rotate a password or an address. But when a test runner changes the name,
        # what was granted in one database must not be renewed in another.
        return self._entry | {"NAME": self.name}

    @property
    def in_memory(self) -> bool:
        return self.vendor == "sqlite" and SQLite().path(self._settings) is None

    @property
    def why_unfit(self) -> str | None:
        if self.vendor in DIALECTS and not self.in_memory:
            return None
        kind = "in memory" if self.in_memory else f"of the kind {self.vendor!r}"
        return f"The database {self.alias!r} is {kind}, and cannot hold {self.holds}."

    @property
    def dialect(self) -> Dialect:
        if reason := self.why_unfit:
            raise Refused(f"{reason} {self.cure_for_unfit}")
        return DIALECTS[self.vendor]

    @contextmanager
    def session(self) -> Iterator[Session]:
        """Connect. A database error comes out as WorkerUnavailable, with its cure."""
        dialect = self.dialect
        settings = dialect.private_settings(self._settings, self.timeout)
        wrapper = _without_pool(self._wrapper_class)(settings, self.alias)
        try:
            params = wrapper.get_connection_params()
            if type(wrapper) is not self._wrapper_class:  # The project's may fetch a password.
                params = self._wrapper_class(settings, self.alias).get_connection_params()
            with dialect.connected(wrapper, params, self.timeout), wrapper.cursor() as cursor:
                session = _SESSIONS[self.vendor](cursor, dialect, self.timeout)
                session.begin()
                yield session
        except db.Error as error:
            fault = dialect.fault(error)
            cure = _CURES[fault].format(" ".join(str(error).split()), command=self.command)
            kind = Unreachable if fault in (None, "crowded", "quorum") else WorkerUnavailable
            raise kind(f"The database {self.alias!r} {cure}") from error

    def create_sql(self, table: str, columns: str, schema: str) -> str:
        """SQL for a table that belongs in `schema`, which never makes a second one."""
        if self.vendor != "postgresql":
            return self.dialect.create_sql(table, columns)
        name = f"{schema}.{table}"
        with suppress(WorkerUnavailable), self.session() as session:  # It also serves offline.
            name = session.locate(table, schema)
        return self.dialect.create_sql(name, columns)


def _without_pool(wrapper_class: type[BaseDatabaseWrapper]) -> type[BaseDatabaseWrapper]:
    return next(
        candidate
        for candidate in wrapper_class.__mro__
        if issubclass(candidate, BaseDatabaseWrapper)
        and not any(base.__module__.startswith(_POOLING_PACKAGES) for base in candidate.__mro__)
    )


def only_in_memory() -> bool:
    """Whether no other process can share any database, so that nothing need be leased."""
    return all(Database(alias, 0).in_memory for alias in db.connections)


_CURES: dict[Fault | None, str] = {
    None: "failed or did not answer ({}). Check that it is running and can be reached.",
    "missing": "lacks a table ({}). Run `manage.py {command} init`.",
    "schema": 'lacks the schema of SNOWFLAKE["LEASE_TABLE"] ({}). Run CREATE SCHEMA first.',
    "denied": (
        "denied access ({}). Have its owner run the SQL that `manage.py {command} init "
        "--sql` prints, and grant this role SELECT, INSERT and UPDATE on the result. If the "
        'role has a schema of its own, you can name that in SNOWFLAKE["LEASE_TABLE"] instead.'
    ),
    "read-only": "is read-only ({}). Point the SNOWFLAKE settings at one that takes writes.",
    "conflict": "kept reporting write conflicts ({}). Send its writers through fewer nodes.",
    "full": "has a full disk ({}). Free some space on it.",
    "folder": (
        "keeps a second file, whose name ends in -snowflake, and that cannot be written ({}). Let "
        "this user write to the database's folder, and to that file."
    ),
    "password": "refused the user or the password ({}). Correct them in DATABASES.",
    "crowded": "has no connection to spare ({}). Raise max_connections, or use a pooler.",
    "quorum": "is cut off from its cluster ({}). Bring the other nodes back, or use another.",
}
