import shutil
import socket
import subprocess

from tests.conftest import on
from tests.support.example import LOCAL_FILES, ROOT, call, database_env, demo
from tests.support.servers import free_port


@on("sqlite", "postgresql")
def test_make_demo_twice(site):
    env = database_env(site)
    with demo(site.folder, **env) as first:
        tag = call(f"{first.url}/api/tags/")[0]["id"]
        post = call(f"{first.url}/api/posts/", {"text": "Hello", "tags": [tag]})
        assert post["tags"] == [tag]
        again = subprocess.run(
            first.command, cwd=site.folder, env=first.env, capture_output=True, check=False
        )
        assert (b"is in use" in again.stderr, b"new password" in again.stdout) == (True, False)
    with demo(site.folder, **env) as second:
        assert call(f"{second.url}/api/posts/{post['id']}/") == post
        assert len(call(f"{second.url}/api/tags/")) == 3
    assert post["id"] in second.output
    assert " active " in second.output
    assert first.password != second.password
    assert (site.folder / "example_project/db.sqlite3").exists() is not bool(env)


def test_the_sharded_settings(site):
    shutil.copytree(ROOT / "example_project", site.folder, dirs_exist_ok=True, ignore=LOCAL_FILES)
    site.env["DJANGO_SETTINGS_MODULE"] = "config.sharded"
    with socket.create_server(("127.0.0.1", taken := free_port())):
        assert f"The port {taken} is in use" in site.refusal("sharded_demo", "--port", taken)
        printed = site.manage("sharded_demo", "--port", free_port())
    assert "is on shard 1341, in the database west" in printed
    site.manage("makemigrations", "--check")


def test_mistakes_get_answers_that_a_visitor_can_use(site):
    shutil.copytree(ROOT / "example_project", site.folder, dirs_exist_ok=True, ignore=LOCAL_FILES)
    site.env["DJANGO_SETTINGS_MODULE"] = "config.settings"
    site.manage("migrate")

    @site.process()
    def _():
        from django.test import Client

        from board.models import Note

        client, html = Client(SERVER_NAME="localhost"), {"Accept": "text/html"}
        assert "make demo" in client.get("/admin/django_snowflake/pool/", follow=True).text
        name = Note.objects.create(text="hidden").public_id
        for link in (f"/notes/{name}", f"/note/{name.upper()}/.", f"/{name}"):
            assert "hidden" in client.get(link, follow=True).text
            assert "whole link" in client.get(link.lower().replace(name, name[:-1])).text
        for query in ("", "?since_id=x"):
            page = client.get(f"/api/posts/{query}", headers=html).text
            assert ("Narrow the list" in page, "Filters" in page) == (True, True)
        for body, answer in [
            ({"text": " "}, "besides spaces"),
            ({"text": "a", "tags": ["5"]}, "That tag has been deleted"),
            ({"text": "\ud800"}, "not allowed"),
        ]:
            for headers in ({}, html):
                sent = client.post("/api/posts/", body, "application/json", headers=headers)
                assert (sent.status_code, answer in sent.text) == (400, True)
        tag = client.post("/api/tags/", {"name": "late"}).json()["id"]
        assert client.post("/api/posts/", {"text": "a", "tags": tag}).json()["tag_names"] == [
            "late"
        ]
