"""Telling a project's test run, whose IDs need no lease, from a process that writes live data."""

import sys
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from types import FrameType

from django.db import connections

_RUNNERS = ("_pytest.", "django.test.runner", "unittest.")

real_workers_wanted = 0  # How many django_snowflake.testing.real_workers() are open.
repeating: Iterator[int] | None = None  # Counts the IDs of an open repeatable_ids().
tickets: Counter[str] = Counter()  # The last number of each sequence that is kept in memory.
_configured_names: dict[str, object] = {}
_set_up_by_runner: object = None
_test_state: Mapping[str, object] | None = None  # A live view of the class that Django keeps it in.


def note_database_names() -> None:
    """Called at start-up, before a test runner can have replaced them."""
    for alias, entry in connections.settings.items():
        _configured_names.setdefault(alias, entry["NAME"])


def under_test() -> bool:
    """This is asked for the first ID of each tick, so the usual answer takes few steps."""
    global _set_up_by_runner, _test_state  # noqa: PLW0603
    if _test_state is None:
        # Not mail.outbox, which the locmem e-mail backend sets in production too.
        if "django.test.utils" not in sys.modules:
            return False
        if (state := getattr(sys.modules["django.test.utils"], "_TestState", None)) is None:
            return False
        _test_state = vars(state)
    environment = _test_state["saved_data"] if "saved_data" in _test_state else None  # noqa: SIM401
    if environment is None or real_workers_wanted:
        return False
    # Django's tutorial has people set up the test environment in a shell, on their live database.
    if environment is not _set_up_by_runner:
        if not _runner_is_running():
            return _has_only_test_databases()
        _set_up_by_runner = environment
    return True


def _runner_is_running() -> bool:
    main = sys._current_frames().get(threading.main_thread().ident or 0)
    frame: FrameType | None
    for frame in (sys._getframe(), main):
        while frame:
            if str(frame.f_globals.get("__name__")).startswith(_RUNNERS):
                return True
            frame = frame.f_back  # noqa: PLW2901
    return False


def _has_only_test_databases() -> bool:
    entries = connections.settings.items()
    return all(_configured_names.get(alias, e["NAME"]) != e["NAME"] for alias, e in entries)
