"""MySQL and MariaDB, alone or in a Galera cluster."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from django import db
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper

from .session import ErrorKind, Session, Settings
from .watchdog import closing_in_full

_BUSY = (1568, 2014)  # The connection is in a transaction, or in the middle of a result.
# What our statements change in a session. A server may lack some of these.
_CHANGED_VARIABLES = (
    "information_schema_stats_expiry",
    "innodb_lock_wait_timeout",
    "last_insert_id",
    "lock_wait_timeout",
    "time_zone",
    "wsrep_sync_wait",
)


class MySQLSession(Session):
    vendor = "mysql"
    # UNIX_TIMESTAMP() would read its argument in the session's time zone.
    now_sql = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) / 1000"
    table_options = " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
    error_codes = {
        **dict.fromkeys((1020, 1213, 3101), ErrorKind.CONFLICT),
        **dict.fromkeys((1021, 1114), ErrorKind.DISK_FULL),
        **dict.fromkeys((1040, 1203, 1226), ErrorKind.NO_CONNECTION),
        **dict.fromkeys((1044, 1142), ErrorKind.DENIED),
        **dict.fromkeys((1290, 1792), ErrorKind.READ_ONLY),
        1045: ErrorKind.PASSWORD,
        1047: ErrorKind.NO_QUORUM,
        1146: ErrorKind.NO_TABLE,
    }
    error_phrases = {"No space left": ErrorKind.DISK_FULL}

    def __init__(self, cursor: CursorWrapper, timeout: float) -> None:
        super().__init__(cursor, timeout)
        found = _show(cursor, "VARIABLES", "wsrep_on", "server_uuid")
        self.server_uuid, self.cluster_uuid = found.get("server_uuid", ""), ""
        if found.get("wsrep_on") == "ON":
            found = _show(cursor, "STATUS", "wsrep_ready", "wsrep_cluster_state_uuid")
            if found["wsrep_ready"] != "ON":
                raise db.OperationalError(1047, "this Galera node is not ready")
            self.cluster_uuid = found["wsrep_cluster_state_uuid"]
            # Otherwise a node may answer before it has applied what another one has committed.
            self.execute("SET SESSION wsrep_sync_wait = 7")
        # A table's times are shown in the session's zone. MySQL, which alone reads the comment,
        # would also serve them from a cache that can be a day old.
        self.execute(
            "SET SESSION time_zone = '+00:00' /*!80003 , information_schema_stats_expiry = 0 */"
        )

    @staticmethod
    def private_settings(settings: Settings, timeout: float) -> Settings:
        names = ("connect_timeout", "read_timeout", "write_timeout")
        limits = dict.fromkeys(names, math.ceil(timeout))
        return settings | {"OPTIONS": settings["OPTIONS"] | limits}

    @classmethod
    @contextmanager
    def connect(
        cls, wrapper: BaseDatabaseWrapper, params: Settings, timeout: float
    ) -> Iterator[None]:
        with super().connect(wrapper, params, timeout), closing_in_full(wrapper):
            yield

    @classmethod
    @contextmanager
    def lent_cursor(
        cls, wrapper: BaseDatabaseWrapper, timeout: float
    ) -> Iterator[CursorWrapper | None]:
        with wrapper.cursor() as cursor:
            if not (wrapper.connection.get_autocommit() and _is_at_rest(cursor)):
                yield None
                return
            before = _show(cursor, "VARIABLES", *_CHANGED_VARIABLES)
            try:
                cursor.execute(
                    "SET SESSION lock_wait_timeout = %s, innodb_lock_wait_timeout = %s",
                    [math.ceil(timeout)] * 2,
                )
                yield cursor
            finally:
                cursor.execute(
                    f"SET SESSION {', '.join(f'{name} = %s' for name in before)}",
                    [int(value) if value.isdigit() else value for value in before.values()],
                )

    @classmethod
    def quote(cls, table: str) -> str:
        return super().quote(table).replace('"', "`")

    @staticmethod
    def error_code(error: BaseException) -> object:
        return error.args[0] if error.args else None

    def update_number(self, table: str, column: str, value: str, condition: str) -> int | None:
        # An UPDATE has no RETURNING here, but this function's argument comes back with the answer.
        sql = f"UPDATE {table} SET {column} = LAST_INSERT_ID({value}) WHERE {condition}"
        return self._cursor.lastrowid if self.write(sql) else None


def _show(cursor: CursorWrapper, kind: str, *names: str) -> dict[str, str]:
    """Read variables with SHOW, which gives no error on a server that lacks one."""
    placeholders = ", ".join(["%s"] * len(names))
    cursor.execute(f"SHOW {kind} WHERE Variable_name IN ({placeholders})", names)
    return {row[0]: row[1] for row in cursor.fetchall()}


def _is_at_rest(cursor: CursorWrapper) -> bool:
    """Return True unless raw SQL has left the connection busy, or in another database."""
    try:
        # This fails inside a transaction. MySQL has no variable that tells of one.
        cursor.execute("SET TRANSACTION READ WRITE")
    except db.DatabaseError as error:
        if error.args[0] not in _BUSY:
            raise
        return False
    cursor.execute("SELECT DATABASE()")
    return bool(cursor.fetchone()[0] == cursor.db.settings_dict["NAME"])
