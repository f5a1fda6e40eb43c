"""docs/how-to/leave.md, followed step by step beside writers."""

import json
import os
import sys
import sysconfig
import time
from itertools import chain
from pathlib import Path

import pytest
from django.db import transaction

from tests.conftest import on
from tests.support.docs import ROOT, blocks, follow, run
from tests.support.process import together
from tests.support.remote import app
from tests.support.rounding import node
from tests.support.row_writers import await_more_rows, start_writing, stop_writing
from tests.support.site import sqlite


def write():
    time.sleep(0.02)
    with transaction.atomic():
        note = app.Note.objects.create(post=app.Post.objects.create())
        for row in (note, note.post):
            row.tags.add("snow")
    return note.pk, note.post_id


def without_the_package(site):
    """With -S, Python does not read the file through which an editable install is found."""
    env = site.env | {"PYTHONPATH": f"{site.folder}{os.pathsep}{sysconfig.get_path('purelib')}"}
    script = ROOT / "tests/scripts/after_leaving.py"
    return json.loads(run(sys.executable, "-S", script, folder=site.folder, env=env))


def start_writers(site):
    writers = site.processes(2)
    together(writers, start_writing, write)
    await_more_rows(writers)
    return writers


def leave(site, vendor, request):
    entry = site.database
    if vendor == "sqlite":
        entry["OPTIONS"]["transaction_mode"] = "IMMEDIATE"
    contrib = ["django.contrib.auth", "django.contrib.contenttypes"]
    site.settings(INSTALLED_APPS=[*contrib, "rest_framework", "taggit", "django_snowflake", "app"])
    site.adopt()
    site.snowflake(WIDEN=["taggit.TaggedItem.object_id"])
    site.models("leaving")
    site.install("urls.py", "leaving_urls")
    site.with_urls()
    site.write(
        "manage.py", "from django.core.management import execute_from_command_line as e\ne()"
    )
    site.manage("makemigrations", "app")
    site.manage("migrate")
    site.process()(write)  # So that the writers do not race to make the tag.
    site.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{site.env['PATH']}"
    *first_deploy, edit_migrations, remove_app, (_, drop_tables) = blocks("docs/how-to/leave.md")

    old = start_writers(site)
    site.snowflake(WIDEN=None)
    settings = (site.folder / "settings.py").read_text()
    site.write("settings.py", settings.removeprefix("from django_snowflake import Layout") + "\n")
    models = (
        (site.folder / "app/models.py").read_text().replace("(SnowflakeModel)", "(models.Model)")
    )
    site.write("app/models.py", models.replace("from django_snowflake.models import", "#"))
    stops_writers = vendor in ("mariadb", "mysql")
    if stops_writers:
        together(old, stop_writing)
    follow(first_deploy, site.folder, site.env)
    counting = start_writers(site)
    await_more_rows([] if stops_writers else old)
    issued = list(chain(*together(old, stop_writing)))

    follow([edit_migrations, remove_app], site.folder, site.env)
    counted = list(chain(*together(counting, stop_writing)))
    if vendor == "sqlite":
        (site.folder / "db.sqlite3-snowflake").unlink()
    else:
        request.getfixturevalue(vendor).sql(drop_tables, entry["NAME"])

    found = without_the_package(site)
    for column in (0, 1):
        snowflakes, counters = ([row[column] for row in rows] for rows in (issued, counted))
        assert 10**18 < max(snowflakes) < min(counters) <= max(counters) < found["new"][column]
    rows = sorted([*issued, *counted, found["new"]])
    assert found["tags"] == [["snow"]] * (2 * len(rows) + 3)
    script = "console.log(JSON.stringify(JSON.parse(text).map(n => [`${n.id}`, `${n.post}`])))"
    assert node(script, found["sent"])[1:] == [list(map(str, row)) for row in rows]

    empty = (
        sqlite(site.folder / "empty")
        if vendor == "sqlite"
        else request.getfixturevalue("new_database")(vendor)
    )
    with (site.folder / "settings.py").open("a") as file:
        file.write(f"DATABASES = { {'default': empty}!r}")
    found = without_the_package(site)
    assert (found["new"], found["tags"]) == ([1, 1], [["snow"]] * 3)


@on("postgresql")
def test_on_postgresql(site, vendor, request):
    leave(site, vendor, request)


@pytest.mark.parametrize("vendor", ["sqlite"])
def test_on_sqlite(site, vendor, request):
    leave(site, vendor, request)


@on("mariadb", "mysql")
def test_on_the_others(site, vendor, request):
    leave(site, vendor, request)
