"""The ways in which a process can end cleanly."""

import sys
from collections.abc import Callable


def call_when_child_exits(function: Callable[[], None]) -> None:
    """Cover the pool workers that leave through os._exit(), which skips atexit."""
    if util := sys.modules.get("multiprocessing.util"):
        util.Finalize(None, function, exitpriority=-100)
    if celery := sys.modules.get("celery.signals"):
        celery.worker_process_shutdown.connect(
            lambda **kwargs: function(), weak=False, dispatch_uid="django_snowflake"
        )
