import shutil

from tests.conftest import on
from tests.support.example import LOCAL_FILES, ROOT, call, database_env, demo


@on("sqlite", "postgresql")
def test_make_demo_twice(site):
    env = database_env(site)
    with demo(site.folder, **env) as first:
        tag = call(f"{first.url}/api/tags/")[0]["id"]
        post = call(f"{first.url}/api/posts/", {"text": "Hello", "tags": [tag]})
        assert post["tags"] == [tag]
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
    assert "is on shard 1341, in the database west" in site.manage("sharded_demo")
    site.manage("makemigrations", "--check")
