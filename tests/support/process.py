"""A real process of a site, to which a test sends functions."""

import ctypes
import io
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pkgutil import resolve_name

import cloudpickle

import tests
from django_snowflake import WorkerUnavailable

from .forkserver import WARNINGS, Child

cloudpickle.register_pickle_by_value(tests)

# Of these, the other process has to use its own.
BY_NAME = [
    "django.apps:apps",
    "django.conf:settings",
    "django.db:connection",
    "django.db:connections",
    "tests.support.remote:app",
    "tests.support.remote:kept",
]


class RemoteError(Exception):
    pass


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj):
        for name in BY_NAME:
            if obj is resolve_name(name):
                return resolve_name, (name,)
        return super().reducer_override(obj)


def start(module, args, *, env, cwd, stdio):
    """Run `python -m module`, in a new interpreter only where the environment calls for one."""
    changed = env.get("LD_PRELOAD") or env["PYTHONWARNINGS"] != WARNINGS
    if changed or env.get("NEW_INTERPRETER") or sys.platform != "linux":
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, args)],
            env=env,
            cwd=cwd,
            start_new_session=True,
            **dict(zip(("stdin", "stdout", "stderr"), stdio, strict=True)),
        )
    return Child(module, args, env=env, cwd=cwd, stdio=stdio)


class Process:
    """process(function, *args) calls the function there, and returns its result by way of JSON."""

    def __init__(self, folder, env):
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        (their_input, requests), (answers, their_output) = os.pipe(), os.pipe()
        self._requests, self._answers = os.fdopen(requests, "w"), os.fdopen(answers)
        stdio = their_input, their_output, self._log.fileno()
        self.popen = start("tests.support.serve", [], env=env, cwd=folder, stdio=stdio)
        os.close(their_input)
        os.close(their_output)
        self.pid = self.popen.pid
        self._unanswered = 0

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    def send(self, function, *args):
        pickled = io.BytesIO()
        Pickler(pickled).dump((function, args))
        print(pickled.getvalue().hex(), file=self._requests, flush=True)
        self._unanswered += 1

    def receive(self, seconds=90):
        assert select.select([self._answers], [], [], seconds)[0], f"no answer\n{self.log}"
        line = self._answers.readline()
        assert line, f"the process ended\n{self.log}"
        self._unanswered -= 1
        answer = json.loads(line)
        if "error" in answer:
            error = RemoteError(answer["error"])
            error.__cause__ = RemoteError(answer["trace"] + self.log)
            raise error
        return answer["value"]

    def __call__(self, function, *args):
        self.send(function, *args)
        return self.receive()

    def wait_until_started(self):
        self(os.getpid)

    def signal(self, number):
        self.popen.send_signal(number)

    def finish(self):
        """End cleanly."""
        self._requests.close()
        assert self.popen.wait(30) == 0, self.log

    def kill(self):
        if self.popen.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)  # With any children that it forked.
        self.popen.wait()

    def save_coverage(self):
        """A killed process leaves no record of the lines that it ran."""
        idle = self.popen.poll() is None and not self._unanswered
        if idle and "COVERAGE_PROCESS_CONFIG" in os.environ:
            with suppress(AssertionError, RemoteError, OSError):  # It is stopped, or is ending.
                self.send(lambda: sys.modules["coverage"].Coverage.current().save())
                self.receive(10)

    def close(self):
        self.kill()
        for file in (self._requests, self._answers, self._log):
            with suppress(BrokenPipeError):
                file.close()


def together(processes, function, *args):
    """Call a function in all the processes at once."""
    for process in processes:
        process.wait_until_started()
    for process in processes:
        process.send(function, *args)
    return [process.receive() for process in processes]


def bare_fork():
    """The C library's fork(), called with the GIL held, runs none of Python's hooks.

    Python can hang in such a child if another thread was busy, so this waits for them to pause.
    """
    while True:
        time.sleep(0.001)
        frames = sys._current_frames().values()
        if {frame.f_code.co_name for frame in frames} <= {"bare_fork", "_run"}:
            return ctypes.PyDLL(None).fork()


def seconds_until_refused(function):
    """Call a function that must raise WorkerUnavailable. Returns the wait and the message."""
    started = time.monotonic()
    try:
        function()
    except WorkerUnavailable as error:
        return time.monotonic() - started, str(error)
    raise AssertionError("it was not refused")
