"""The example project, copied to a folder and started by `make demo`."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.request import Request, urlopen

from .servers import free_port, listening, program, wait_for

ROOT = Path(__file__).parents[2]
LOCAL_FILES = shutil.ignore_patterns("*.sqlite3*", "__pycache__")


def database_env(site):
    """What points the example at the database of a site."""
    url = "postgres://{USER}:{PASSWORD}@{HOST}:{PORT}/{NAME}"
    return {"DATABASE_URL": url.format(**site.database)} if "HOST" in site.database else {}


def call(url, body=None):
    data = body and json.dumps(body).encode()
    with urlopen(Request(url, data, {"Content-Type": "application/json"})) as response:
        return json.load(response)


@contextmanager
def demo(folder, **env):
    shutil.copytree(
        ROOT / "example_project", folder / "example_project", ignore=LOCAL_FILES, dirs_exist_ok=True
    )
    shutil.copy(ROOT / "Makefile", folder)
    port, log = free_port(), folder / "log"
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in ("DJANGO_SETTINGS_MODULE", "DATABASE_URL", "MAKEFLAGS")
    }
    # This environment stands in for the one that make would build.
    command = [program("make"), "demo", f"PORT={port}", f"BIN={Path(sys.executable).parent}"]
    command += ["VENV=.venv", "--assume-old=.venv/.demo"]
    with log.open("w") as output:
        server = subprocess.Popen(
            command,
            cwd=folder,
            env=inherited | env,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        wait_for(lambda: listening(port) or server.poll() is not None, 300)
        assert server.poll() is None, log.read_text()
        password = re.search(r"with the new password (\S+)", log.read_text())[1]
        yield SimpleNamespace(
            url=f"http://127.0.0.1:{port}",
            command=command,
            password=password,
            output=log.read_text(),
            env=inherited | env,
        )
    finally:
        if server.poll() is None:
            # make passes SIGTERM on, and runserver's reloader can hang when it gets a second one.
            os.killpg(server.pid, signal.SIGKILL)
        server.wait(30)
