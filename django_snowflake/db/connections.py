"""The connections for our own tables, on which no router or transaction of the project's applies.

Normally each operation opens a private one. Where there is none to spare, a caller lends its own.
That has nothing to do with a borrower, which is a process that shares a worker ID.
"""

import asyncio
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from typing import Self

from django import db
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.backends.utils import CursorWrapper
from django.db.utils import load_backend
from django.dispatch import receiver

from .. import conf
from ..core.errors import NoSpareConnection, Refused, Unreachable, WorkerUnavailable, one_line
from .mysql import MySQLSession
from .postgresql import PostgreSQLSession
from .session import ErrorKind, Session, Settings
from .sqlite import SQLiteSession, sqlite_path
from .watchdog import read_timeout

SESSIONS = {each.vendor: each for each in (PostgreSQLSession, MySQLSession, SQLiteSession)}

# These backends keep one pool for each alias, and would put a private connection into it.
_POOLING_PACKAGES = ("dj_db_conn_pool.", "django_db_geventpool.", "django_postgrespool2.")

_EXCEPTIONS = {
    ErrorKind.NO_CONNECTION: NoSpareConnection,
    ErrorKind.NO_QUORUM: Unreachable,
    ErrorKind.OTHER: Unreachable,
}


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
        self._lent_cursor: CursorWrapper | None = None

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
        with self._explaining_errors(command), ExitStack() as stack:
            try:
                cursor = self._lent_cursor or stack.enter_context(self._private_cursor())
            except db.Error as error:
                is_full = self.session_class.error_kind(error) is ErrorKind.NO_CONNECTION
                if not (is_full and (lent := stack.enter_context(self._callers_cursor()))):
                    raise
                cursor = lent
            yield self.session_class(cursor, self._timeout)

    @contextmanager
    def lent(self, *, may_connect: bool, timeout: float | None = None) -> Iterator[Self | None]:
        """Give a copy whose sessions use the caller's own connection, or None if that is not free.

        With `may_connect` it is opened if need be, as from Django's pool, and then closed again.
        """
        own = db.connections[self.alias]
        with self._explaining_errors("snowflake_lease"), ExitStack() as stack:
            if (
                may_connect
                and own.connection is None
                and not (own.in_atomic_block or on_event_loop())
            ):
                stack.callback(own.close)
                own.ensure_connection()
            lent = copy(self)
            lent._timeout = min(self._timeout, timeout or self._timeout)
            lent._lent_cursor = stack.enter_context(lent._callers_cursor())
            yield lent if lent._lent_cursor else None

    def _new_wrapper(self) -> BaseDatabaseWrapper:
        settings = self.session_class.private_settings(self._settings, self._timeout)
        return _without_pool(self._wrapper_class)(settings, self.alias)

    @contextmanager
    def _private_cursor(self) -> Iterator[CursorWrapper]:
        wrapper = self._new_wrapper()
        params = wrapper.get_connection_params()
        if type(wrapper) is not self._wrapper_class:  # The project's may fetch a password.
            params = self._wrapper_class(wrapper.settings_dict, self.alias).get_connection_params()
        with self.session_class.connect(wrapper, params, self._timeout), wrapper.cursor() as cursor:
            yield cursor

    @contextmanager
    def _callers_cursor(self) -> Iterator[CursorWrapper | None]:
        own = db.connections[self.alias]
        is_own = vars(own).get("snowflake_origin") == _origin(self._settings)
        # A thread that shares the connection could begin a transaction between two statements.
        is_free = not (own.allow_thread_sharing or on_event_loop())
        if not (hasattr(own.connection, "fileno") and is_own and is_free):
            yield None
            return
        # A wrapper of our own keeps the statements from the project's query log and its hooks.
        wrapper = self._new_wrapper()
        wrapper.connection, driver = own.connection, own.connection
        try:
            with (
                wrapper.wrap_database_errors,
                own.execute_wrapper(_refuse_query),
                read_timeout(wrapper, self._timeout + 1),  # The server's own limit comes first.
                self.session_class.lent_cursor(wrapper, self._timeout) as cursor,
            ):
                yield cursor
        except BaseException:
            # Outside a transaction Django connects again. Inside one, the next query raises.
            if own.connection is driver and not self.session_class.is_intact(own):
                with suppress(db.Error):
                    own.close()
            raise

    @contextmanager
    def _explaining_errors(self, command: str) -> Iterator[None]:
        try:
            yield
        except db.Error as error:
            kind = self.session_class.error_kind(error)
            advice = kind.value.format(one_line(error), command=command)
            exception = _EXCEPTIONS.get(kind, WorkerUnavailable)
            raise exception(f"The database {self.alias!r} {advice}") from error


def _refuse_query(*args: object) -> None:
    # It would commit by itself, even inside atomic().
    raise db.ProgrammingError(
        "A signal handler cannot use this connection now, since it is taking a lease. Try again."
    )


def _origin(settings: Settings) -> list[object]:
    return [os.getpid(), *map(settings.get, ("HOST", "PORT", "NAME", "USER"))]


@receiver(connection_created)
def _note_origin(*, connection: BaseDatabaseWrapper, **kwargs: object) -> None:
    """Record where a connection leads, and its process, since a forked child must not use it."""
    vars(connection)["snowflake_origin"] = _origin(connection.settings_dict)


def on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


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
