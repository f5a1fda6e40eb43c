"""Web servers and task queues that run a site."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

GUNICORN = "gunicorn entry:application --bind 127.0.0.1:{port} --workers 3"


@contextmanager
def running(site, command, **env):
    name, *arguments = command.split()
    with (site.folder / "log").open("w") as log:
        server = subprocess.Popen(
            [os.path.join(os.path.dirname(sys.executable), name), *arguments],  # noqa: PTH118, PTH120
            cwd=site.folder,
            env=site.env | {"VIRTUAL_ENV": sys.prefix, "HOME": str(site.folder)} | env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        print((site.folder / "log").read_text()[-3000:])
