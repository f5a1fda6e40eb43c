class SnowflakeError(Exception):
    """The base of every error that this package defines."""


class InvalidId(SnowflakeError, ValueError):
    """A value is not an ID, or has been damaged on its way here."""

    def __init__(self, message: str, code: str = "malformed") -> None:
        super().__init__(message)
        self.code = code


class WorkerUnavailable(SnowflakeError):
    """No ID can be issued safely right now. A later call tries again."""


class Refused(WorkerUnavailable):
    """Waiting will not help: somebody has to change something."""


class Unreachable(WorkerUnavailable):
    """The database is down, or as good as down."""


class NoSpareConnection(Unreachable):
    """The database has refused a connection, because it has as many as it allows."""


class OtherLayout(Refused):
    """IDs have been issued in a layout other than that of the settings."""


class LayoutExhausted(SnowflakeError):
    """The layout has no tick for the present time."""


class ShardError(SnowflakeError):
    """A query or a row does not name exactly one database."""


class ShardMismatch(ShardError, ValueError):
    """A write would take a row out of its shard, or relate it to a row on another."""


def one_line(error: BaseException) -> str:
    """Return a database's error message without its line breaks."""
    return " ".join(str(error).split())


def require_format(what: str, found: object, known: int) -> None:
    """Refuse stored data that a later release has written."""
    if str(found) != str(known):
        raise Refused(
            f"{what} has format {found}, and this release knows format {known}. Upgrade "
            "django-snowflake-id."
        )
