"""A project of the last release that follows the changelog, while its old processes go on."""

import re
import time
from itertools import chain

from django_snowflake.postgres import CreateIdFunction
from tests.conftest import on
from tests.support.blog import AUTO_FIELD
from tests.support.process import together
from tests.support.releases import release_env
from tests.support.remote import app
from tests.support.rounding import hits
from tests.support.row_writers import await_more_rows, start_writing, stop_writing


def write():
    time.sleep(0.01)
    post = app.Post.objects.create()
    return app.Note.objects.create(post=post).pk, post.pk, post.public_id, post.number


def listed():
    from django.test import Client

    return Client().get("/notes/", headers={"Accept": "application/json"}).json()


@on("postgresql")
def test_from_the_last_release(site, postgresql):
    def from_the_function():
        query = "SELECT snowflake_next_id() FROM generate_series(1, 20000)"
        return [id_ for (id_,) in postgresql.sql(query, site.database["NAME"])]

    current, released = dict(site.env), release_env(site)
    site.env |= released
    contrib = ["django.contrib.auth", "django.contrib.contenttypes"]
    site.settings(INSTALLED_APPS=[*contrib, "rest_framework", "django_snowflake", "app"])
    site.settings(DEFAULT_AUTO_FIELD=AUTO_FIELD, ROOT_URLCONF="urls", ALLOWED_HOSTS=["*"])
    site.snowflake(PUBLIC_ID_KEYS="k" * 32)
    site.install("urls.py", "leaving_urls")
    site.models("upgraded")
    site.migration("0001_function", CreateIdFunction(worker_id=1000))
    site.manage("makemigrations", "app")
    site.manage("migrate")
    old = site.processes(2)
    together(old, start_writing, write)
    await_more_rows(old)
    before, old_ids = old[0](listed), from_the_function()

    site.env = current
    assert re.findall(r"E01\d", site.refusal("migrate")) == ["E014", "E015"]
    site.with_urls()
    site.snowflake(LAYOUT="twitter")
    assert "No migrations to apply" in site.manage("migrate")
    site.manage("makemigrations", "--check")
    statements = site.manage("sqlmigrate", "app", "0001")
    replacement = re.search(
        r"CREATE OR REPLACE FUNCTION.*?(\$\w*\$).*?\1.*?;", statements, re.DOTALL
    )
    postgresql.sql(replacement[0], site.database["NAME"])
    new = site.processes(2)
    together(new, start_writing, write)
    await_more_rows(old + new)

    rows = list(chain(*together(old + new, stop_writing)))
    assert all(len(set(column)) == len(rows) for column in zip(*rows, strict=True))
    assert (
        new[0](listed) == old[0](listed) == [{"id": str(r[0]), "post": r[2]} for r in sorted(rows)]
    )
    assert all(row in new[0](listed) for row in before)
    new_ids = from_the_function()
    assert (bool(hits(old_ids)), hits(new_ids), max(old_ids) < min(new_ids)) == (True, set(), True)
    assert "No problems found" in site.manage("snowflake", "doctor")
