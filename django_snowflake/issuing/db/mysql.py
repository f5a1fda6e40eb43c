"""MySQL and MariaDB, alone or in a Galera cluster."""

import math
from collections.abc import Mapping

from django import db

from .dialect import Dialect, Fault, Settings
from .identity import Identity
from .session import Session


class MySQL(Dialect):
    # UNIX_TIMESTAMP() would read its argument in the session's time zone.
    now = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) / 1000"
    table_options = " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
    codes: Mapping[object, Fault] = {
        1020: "conflict",
        1021: "full",
        1040: "crowded",
        1044: "denied",
        1045: "password",
        1047: "quorum",
        1114: "full",
        1142: "denied",
        1146: "missing",
        1203: "crowded",
        1213: "conflict",
        1226: "crowded",
        1290: "read-only",
        1792: "read-only",
        3101: "conflict",  # Group Replication's.
    }
    phrases: Mapping[str, Fault] = {"No space left": "full"}

    def private_settings(self, settings: Settings, timeout: float) -> Settings:
        limits = dict.fromkeys(
            ("connect_timeout", "read_timeout", "write_timeout"), math.ceil(timeout)
        )
        return settings | {"OPTIONS": settings["OPTIONS"] | limits}

    def quote(self, table: str) -> str:
        return super().quote(table).replace('"', "`")

    def code(self, error: BaseException) -> object:
        return error.args[0] if error.args else None


class MySQLSession(Session):
    def begin(self) -> None:
        found = self._show("VARIABLES", "wsrep_on", "server_uuid")
        self._server, self._cluster = found.get("server_uuid", ""), ""
        if found.get("wsrep_on") == "ON":
            found = self._show("STATUS", "wsrep_ready", "wsrep_cluster_state_uuid")
            if found["wsrep_ready"] != "ON":
                raise db.OperationalError(1047, "this Galera node is not ready")
            self._cluster = found["wsrep_cluster_state_uuid"]
            # Otherwise a node may answer before it has applied what another one has committed.
            self.execute("SET SESSION wsrep_sync_wait = 7")
        # A table's times are shown in the session's zone. MySQL, which alone reads the comment,
        # would also serve them from a cache that can be a day old.
        self.execute(
            "SET SESSION time_zone = '+00:00' /*!80003 , information_schema_stats_expiry = 0 */"
        )

    def _show(self, kind: str, *names: str) -> dict[str, str]:
        """SHOW gives no row, and no error, on a server that does not have the variable."""
        marks = ", ".join(["%s"] * len(names))
        rows = self.read(f"SHOW {kind} WHERE Variable_name IN ({marks})", names)
        return {row[0]: row[1] for row in rows}

    def identity(self, table: str) -> Identity | None:
        schema, _, name = table.rpartition(".")
        found = self.read(
            "SELECT @@server_id, create_time FROM information_schema.tables "
            "WHERE table_schema = COALESCE(NULLIF(%s, ''), DATABASE()) AND table_name = %s",
            [schema, name],
        )
        if not found:
            return None
        if self._cluster:  # Each node has a creation time of its own.
            return Identity(f"cluster {self._cluster}")
        server_id, created_at = found[0]
        return Identity(f"server {self._server or server_id} table {created_at}")
