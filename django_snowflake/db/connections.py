"""Private connections: one for each operation, outside any transaction, pool or router."""

from collections.abc import Iterator
from contextlib import contextmanager

from django import db
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.utils import load_backend

from .. import conf
from ..core.errors import Refused, Unreachable, WorkerUnavailable, one_line
from .mysql import MySQLSession
from .postgresql import PostgreSQLSession
from .session import ErrorKind, Session, Settings
from .sqlite import SQLiteSession, sqlite_path

SESSIONS = {each.vendor: each for each in (PostgreSQLSession, MySQLSession, SQLiteSession)}

# These backends keep one pool for each alias, and would put a private connection into it.
_POOLING_PACKAGES = ("dj_db_conn_pool.", "django_db_geventpool.", "django_postgrespool2.")


class Database:
    """An entry of DATABASES."""

    def __init__(self, alias: str) -> None:
        self.alias = alias
        self._timeout = conf.read()[0].lease_timeout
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
        return self.vendor == "sqlite" and sqlite_path(self._settings) is None

    @property
    def can_hold_tables(self) -> bool:
        return self.vendor in SESSIONS and not self.in_memory

    def unsupported(self) -> Refused:
        kind = "in memory" if self.in_memory else f"of the kind {self.vendor!r}"
        return Refused(
            f"The database {self.alias!r} is {kind}, and cannot hold leases or tickets. Name a "
            "PostgreSQL, MySQL, MariaDB or SQLite file database in the settings LEASE_DATABASE "
            "and TICKET_SERVERS, or give each host its own WORKER_ID."
        )

    @property
    def session_class(self) -> type[Session]:
        if not self.can_hold_tables:
            raise self.unsupported()
        return SESSIONS[self.vendor]

    @contextmanager
    def session(self, command: str = "snowflake_lease") -> Iterator[Session]:
        """Connect. A database error is raised as WorkerUnavailable, which says what to do."""
        session_class, timeout = self.session_class, self._timeout
        settings = session_class.private_settings(self._settings, timeout)
        wrapper = _without_pool(self._wrapper_class)(settings, self.alias)
        try:
            params = wrapper.get_connection_params()
            if type(wrapper) is not self._wrapper_class:  # The project's may fetch a password.
                params = self._wrapper_class(settings, self.alias).get_connection_params()
            with session_class.connect(wrapper, params, timeout), wrapper.cursor() as cursor:
                yield session_class(cursor, timeout)
        except db.Error as error:
            kind = session_class.error_kind(error)
            is_down = kind in (ErrorKind.OTHER, ErrorKind.NO_CONNECTION, ErrorKind.NO_QUORUM)
            advice = kind.value.format(one_line(error), command=command)
            exception = Unreachable if is_down else WorkerUnavailable
            raise exception(f"The database {self.alias!r} {advice}") from error


def _without_pool(wrapper_class: type[BaseDatabaseWrapper]) -> type[BaseDatabaseWrapper]:
    return next(
        candidate
        for candidate in wrapper_class.__mro__
        if issubclass(candidate, BaseDatabaseWrapper)
        and not any(base.__module__.startswith(_POOLING_PACKAGES) for base in candidate.__mro__)
    )


def only_in_memory() -> bool:
    """Return True if no other process can share any database, so that no lease is needed."""
    return all(Database(alias).in_memory for alias in db.connections)
