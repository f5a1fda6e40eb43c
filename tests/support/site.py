"""A Django project in a folder, and real processes that run it."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from django.db import migrations
from django.db.migrations.writer import MigrationWriter

from tests import settings

from .forkserver import ROOT, WARNINGS
from .process import Process, start

PARTS = ROOT / "tests/site_parts"


class Site:
    def __init__(self, folder, database=None):
        self.folder = folder
        self.database = database or sqlite(folder / "db.sqlite3")
        self.env = os.environ | {
            "DJANGO_SETTINGS_MODULE": "settings",
            "PYTHONPATH": f"{folder}{os.pathsep}{ROOT}",
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONWARNINGS": WARNINGS,
        }
        self._processes = []
        self._settings = {
            "SECRET_KEY": "test",
            "USE_TZ": True,
            "TIME_ZONE": "UTC",
            "DEFAULT_AUTO_FIELD": "django.db.models.BigAutoField",
            "INSTALLED_APPS": ["django_snowflake", "app"],
            "DATABASES": {"default": self.database},
            "SNOWFLAKE": {},
        }
        self.write("app/__init__.py", "")
        self.models("post")
        self.settings()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        for stale in path.parent.glob(f"__pycache__/{path.stem}.*"):
            stale.unlink()

    def install(self, name, part):
        """Copy a file of tests/site_parts into the site."""
        self.write(name, (PARTS / f"{part}.py").read_text())

    def models(self, part):
        self.install("app/models.py", f"models/{part}")

    def import_first(self, part):
        """Have a file of tests/site_parts run before anything of ours is imported."""
        self.install(f"{part}.py", part)
        self.env["NEW_INTERPRETER"] = "1"
        file = self.folder / "settings.py"
        self.write("settings.py", f"import {part}\n{file.read_text()}")

    def migration(self, name, *operations, atomic=True, app="app", after=()):
        """Write a migration that follows the ones with lower numbers, and those in `after`."""
        names = sorted(path.stem for path in self.folder.glob(f"{app}/migrations/0*.py"))
        migration = migrations.Migration(name, app)
        migration.dependencies = [*[(app, each) for each in names if each < name][-1:], *after]
        migration.operations = operations
        self.write(f"{app}/__init__.py", "")
        self.write(f"{app}/migrations/__init__.py", "")
        text = MigrationWriter(migration).as_string()
        self.write(f"{app}/migrations/{name}.py", f"{text}    atomic = {atomic}\n")

    def next_migration(self, *operations, atomic=True):
        last = max(path.stem for path in self.folder.glob("app/migrations/0*.py"))
        self.migration(f"{int(last[:4]) + 1:04}_step", *operations, atomic=atomic)

    def settings(self, **settings):
        self._settings |= settings
        lines = [f"{name} = {value!r}" for name, value in self._settings.items()]
        self.write("settings.py", "\n".join(["from django_snowflake import Layout", *lines]))

    def setting(self, name):
        return self._settings[name]

    def with_admin(self, urls, *apps):
        """Install the admin and further apps, and serve a file of tests/site_parts as the URLs."""
        contrib = [app for app in settings.INSTALLED_APPS if app.startswith("django.contrib")]
        self.install("urls.py", urls)
        self.settings(
            INSTALLED_APPS=[*contrib, *apps, "django_snowflake", "app"],
            MIDDLEWARE=settings.MIDDLEWARE,
            TEMPLATES=settings.TEMPLATES,
            PASSWORD_HASHERS=settings.PASSWORD_HASHERS,
            ROOT_URLCONF="urls",
            STATIC_URL="/static/",
            ALLOWED_HOSTS=["testserver"],
        )

    def with_urls(self):
        """Serve the file urls.py, with the middleware that a project with URLs needs."""
        middleware = ["django_snowflake.middleware.SnowflakeJSONMiddleware"]
        self.settings(ROOT_URLCONF="urls", ALLOWED_HOSTS=["*"], MIDDLEWARE=middleware)

    def snowflake(self, **settings):
        if "WORKER_ID" in settings:
            settings.setdefault("STATE_DIR", str(self.folder / "state"))
        self.settings(SNOWFLAKE=self.setting("SNOWFLAKE") | settings)

    def adopt(self):
        """Give every model a snowflake key, in the default layout unless the site has another."""
        self.settings(DEFAULT_AUTO_FIELD="django_snowflake.fields.SnowflakeAutoField")
        self.snowflake(LAYOUT=self.setting("SNOWFLAKE").get("LAYOUT", "twitter"))

    def use(self, database):
        self.settings(DATABASES={"default": database})

    def run(self, module, *args, stdin=None):
        """Run `python -m module` in the site."""
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in ("in", "out", "err")]
            paths[0].write_text(stdin or "")
            with paths[0].open() as input_, paths[1].open("w") as out, paths[2].open("w") as err:
                stdio = input_.fileno(), out.fileno(), err.fileno()
                child = start(module, args, env=self.env, cwd=self.folder, stdio=stdio)
            try:
                code = child.wait(300)
            finally:
                child.send_signal(signal.SIGKILL)
            return subprocess.CompletedProcess(args, code, *(p.read_text() for p in paths[1:]))

    def try_manage(self, *args, stdin=None):
        return self.run("django", *args, stdin=stdin)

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

    def process(self, **env):
        self._processes.append(Process(self.folder, self.env | env))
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
    options = {"timeout": 60, "init_command": "PRAGMA synchronous = OFF"}
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": str(path), "OPTIONS": options}
