"""`python -m module`, but forked from an interpreter that has imported Django already.

Importing Django is most of what a short test process does. The server reads no settings and
issues no ID, and its children end as any script does, with their exit handlers.
"""

import atexit
import ctypes
import gc
import json
import os
import runpy
import select
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module, invalidate_caches
from pathlib import Path

PRELOADED = [
    "asyncio",
    "cloudpickle",
    "concurrent.futures.thread",
    "django.contrib.admin",
    "django.contrib.postgres.forms",
    "django.core.management.commands.makemigrations",
    "django.core.management.commands.migrate",
    "django.db.backends.postgresql.base",
    "django.db.backends.sqlite3.base",
    "django.db.models.sql.compiler",
    "django.views.csrf",
    "django_snowflake.apps",
    "django.forms",
    "django.template.defaulttags",
    "django.urls",
    "importlib.metadata",
    "rest_framework.compat",
    "uritemplate",
]
ROOT = Path(__file__).parents[2]
# Python 3.12 warns of a fork beside a thread, and makemigrations of a database that is down.
# The last is about django-taggit's code.
WARNINGS = "error,ignore:This process,ignore:Got an error checking,ignore:SQLCompiler.quote_name"


class Child:
    """The part of subprocess.Popen that the tests use. The child leads a session of its own."""

    def __init__(self, module, args, *, env, cwd, stdio):
        self.returncode = None
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            request = json.dumps([module, list(map(str, args)), env, str(cwd)]).encode()
            socket.send_fds(_server(), [request], [theirs.fileno(), *stdio])
        self.pid = int(self._line.recv(20))

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._line], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(str(self.pid), timeout)
            with self._line:
                self.returncode = int(self._line.recv(20))
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


@cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    env = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    with theirs:
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            env=env | {"PYTHONWARNINGS": WARNINGS, "PYTHONDONTWRITEBYTECODE": ""},
        )
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours


def _serve(listener):
    """Returns only in a new child, with what that is to run."""
    waiting = {}  # For each child's pidfd: its pid, and the line on which to report its end.
    while True:
        for ready in select.select([listener, *waiting], [], [])[0]:
            if ready is not listener:
                pid, line = waiting.pop(ready)
                with suppress(OSError):
                    os.write(line, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                _close(ready, line)
                continue
            request, descriptors, _, _ = socket.recv_fds(listener, 1 << 17, 4)
            if not request:
                os._exit(0)
            line, *stdio = descriptors
            if pid := os.fork():
                waiting[_pidfd_open(pid)] = pid, line
                _close(*stdio)
                continue
            os.setsid()
            os.write(line, b"%d" % os.getpid())
            for number, descriptor in enumerate(stdio):
                os.dup2(descriptor, number)
            _close(
                listener.detach(), line, *stdio, *waiting, *(line for _, line in waiting.values())
            )
            return json.loads(request)


def _pidfd_open(pid):
    """By the system call's number, since conda-forge's Pythons lack os.pidfd_open()."""
    return ctypes.CDLL(None).syscall(434, pid, 0)


def _close(*descriptors):
    for descriptor in descriptors:
        os.close(descriptor)


def _main():
    for name in PRELOADED:
        import_module(name)
    gc.freeze()  # Otherwise each child's exit would spend its time collecting these modules.
    module, args, env, cwd = _serve(socket.socket(fileno=int(sys.argv[1])))
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:0] = env["PYTHONPATH"].split(os.pathsep)
    invalidate_caches()
    sys.argv[1:] = args
    runpy.run_module(module, run_name="__main__", alter_sys=True)
    if module == "django":  # Taking the interpreter apart would be a third of a command's time.
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(0)


if __name__ == "__main__":
    _main()
