"""One message for one cause, however many places have it."""

from collections.abc import Iterable

from django.core import checks

NAMES_SHOWN = 5


class Summary(checks.CheckMessage):
    in_full: str  # The message with every name, for the doctor.


def summary(
    check_id: str, cause: str, places: Iterable[object], hint: str
) -> list[checks.CheckMessage]:
    """Return one message that names the places, if there are any."""
    names = list(dict.fromkeys(map(str, places)))
    if not names:
        return []
    shown, more = ", ".join(names[:NAMES_SHOWN]), len(names) - NAMES_SHOWN
    rest = f" and {more} more, which `manage.py snowflake doctor` lists" if more > 0 else ""
    level = checks.ERROR if ".E" in check_id else checks.WARNING
    message = Summary(level, f"{cause} ({len(names)}): {shown}{rest}.", hint, id=check_id)
    message.in_full = f"{cause} ({len(names)}): {', '.join(names)}."
    return [message]
