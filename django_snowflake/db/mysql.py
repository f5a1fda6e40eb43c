"""MySQL and MariaDB, alone or in a Galera cluster."""

import math
from collections.abc import Mapping

from django import db

from .dialect import Dialect, Fault, Identity, Settings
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

    def begin(self, session: Session) -> None:
        # SHOW gives no row, and no error, on a server that does not have the variable.
        rows = session.read("SHOW VARIABLES WHERE Variable_name IN ('wsrep_on', 'server_uuid')")
        found = {row[0]: row[1] for row in rows}
        session.server = found.get("server_uuid", "")
        if found.get("wsrep_on") == "ON":
            names = "'wsrep_ready', 'wsrep_cluster_state_uuid'"
            rows = session.read(f"SHOW STATUS WHERE Variable_name IN ({names})")
            found = {row[0]: row[1] for row in rows}
            if found["wsrep_ready"] != "ON":
                raise db.OperationalError(1047, "this Galera node is not ready")
            session.cluster = found["wsrep_cluster_state_uuid"]
            # Otherwise a node may answer before it has applied what another one has committed.
            session.execute("SET SESSION wsrep_sync_wait = 7")
        # Lease times do not depend on the zone, but a table's creation time is shown in it.
        session.execute("SET SESSION time_zone = '+00:00'")

    def identity(self, session: Session, table: str) -> Identity | None:
        schema, _, name = table.rpartition(".")
        found = session.read(
            "SELECT @@server_id, create_time FROM information_schema.tables "
            "WHERE table_schema = COALESCE(NULLIF(%s, ''), DATABASE()) AND table_name = %s",
            [schema, name],
        )
        if not found:
            return None
        if session.cluster:  # Each node has a creation time of its own.
            return Identity(f"cluster {session.cluster}")
        return Identity(f"server {session.server or found[0][0]} table {found[0][1]}")
