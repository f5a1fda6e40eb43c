"""A Django project in a folder, and real processes that run it."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

MODELS = """
class Post(SnowflakeModel):
    title = models.CharField(max_length=50, default="")
"""


class RemoteError(Exception):
    pass


class Process:
    """Call it with code to get the value of the code's last expression."""

    def __init__(self, site, prefix, env):
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.popen = subprocess.Popen(
            [*prefix, site.python, "-P", Path(__file__).with_name("shell.py")],
            env=site.env | env,
            cwd=site.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,
        )
        self.pid = self.popen.pid
        self._unanswered = 0

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    def send(self, code):
        print(json.dumps(dedent(code)), file=self.popen.stdin, flush=True)
        self._unanswered += 1

    def receive(self, seconds=90):
        assert select.select([self.popen.stdout], [], [], seconds)[0], f"no answer\n{self.log}"
        line = self.popen.stdout.readline()
        assert line, f"the process ended\n{self.log}"
        self._unanswered -= 1
        answer = json.loads(line)
        if "error" in answer:
            error = RemoteError(answer["error"])
            error.__cause__ = RemoteError(answer["trace"] + self.log)
            raise error
        return answer["value"]

    def __call__(self, code):
        self.send(code)
        return self.receive()

    def signal(self, number):
        self.popen.send_signal(number)

    def finish(self):
        """End cleanly."""
        self.popen.stdin.close()
        assert self.popen.wait(30) == 0, self.log

    def kill(self):
        if self.popen.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)  # With any children that it forked.
        self.popen.wait()

    def save_coverage(self):
        """A killed process leaves no record of the lines that it ran."""
        idle = self.popen.poll() is None and not self._unanswered
        if idle and "COVERAGE_PROCESS_CONFIG" in os.environ:
            with suppress(AssertionError, RemoteError, OSError):  # It is stopped, or is ending.
                self.send("import coverage; coverage.Coverage.current().save()")
                self.receive(10)

    def close(self):
        self.kill()
        for file in (self.popen.stdin, self.popen.stdout, self._log):
            with suppress(BrokenPipeError):
                file.close()


def together(processes, code):
    """Run code in all the processes at once."""
    for process in processes:
        process("pass")  # Each has started.
    for process in processes:
        process.send(code)
    return [process.receive() for process in processes]


class Site:
    def __init__(self, folder, database=None):
        self.folder = folder
        self.python = sys.executable
        self.database = database or sqlite(folder / "db.sqlite3")
        self.env = os.environ | {
            "DJANGO_SETTINGS_MODULE": "settings",
            "PYTHONPATH": str(folder),
            "PYTHONDONTWRITEBYTECODE": "",
            # Python 3.12 warns of a fork beside a thread, and makemigrations of a database down.
            "PYTHONWARNINGS": "error,ignore:This process,ignore:Got an error checking",
            "XDG_STATE_HOME": str(folder / "state"),
        }
        self._processes = []
        self._settings = {
            "SECRET_KEY": "test",
            "USE_TZ": True,
            "TIME_ZONE": "UTC",
            "DEFAULT_AUTO_FIELD": "django.db.models.BigAutoField",
            "INSTALLED_APPS": ["django_snowflake", "app"],
            "DATABASES": {"default": self.database},
        }
        self.write("app/__init__.py", "")
        self.models(MODELS)
        self.settings()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))
        for stale in path.parent.glob(f"__pycache__/{path.stem}.*"):
            stale.unlink()

    def models(self, text):
        self.write(
            "app/models.py",
            "from django.db import models\n"
            "from django_snowflake.fields import SnowflakeField\n"
            "from django_snowflake.models import SnowflakeModel\n" + dedent(text),
        )

    def migration(self, name, operations, atomic=True):
        """Write a migration that follows the ones with lower numbers."""
        names = sorted(path.stem for path in self.folder.glob("app/migrations/0*.py"))
        self.write("app/migrations/__init__.py", "")
        self.write(
            f"app/migrations/{name}.py",
            "from django.db import migrations, models\n"
            "from django_snowflake.fields import *\n"
            "from django_snowflake.operations import *\n"
            "from django_snowflake.postgres import *\n"
            "from django_snowflake.sharding import *\n"
            "class Migration(migrations.Migration):\n"
            f"    atomic = {atomic}\n"
            f"    dependencies = {[('app', each) for each in names if each < name][-1:]}\n"
            f"    operations = [{operations}]\n",
        )

    def settings(self, **settings):
        self._settings |= settings
        lines = [f"{name} = {value!r}" for name, value in self._settings.items()]
        self.write("settings.py", "\n".join(["from django_snowflake import Layout", *lines]))

    def snowflake(self, **settings):
        self.settings(SNOWFLAKE=self._settings.get("SNOWFLAKE", {}) | settings)

    def use(self, database):
        self.settings(DATABASES={"default": database})

    def try_manage(self, *args, stdin=None):
        return subprocess.run(
            [self.python, "-m", "django", *map(str, args)],
            env=self.env,
            cwd=self.folder,
            input=stdin or "",
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )

    def manage(self, *args, stdin=None):
        result = self.try_manage(*args, stdin=stdin)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def refusal(self, *args):
        """The output of a command that must fail."""
        result = self.try_manage(*args)
        assert result.returncode != 0, result.stdout
        return result.stdout + result.stderr

    def migrate(self):
        self.manage("migrate", "--run-syncdb")

    def leases(self):
        listed = json.loads(self.manage("snowflake_lease", "list", "--json", "--all"))
        return {lease["worker_id"]: lease for lease in listed}

    def process(self, *prefix, **env):
        self._processes.append(Process(self, prefix, env))
        return self._processes[-1]

    def processes(self, count):
        return [self.process() for _ in range(count)]

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        for process in self._processes:
            process.save_coverage()
            process.close()


def sqlite(path):
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": str(path), "OPTIONS": {"timeout": 60}}
