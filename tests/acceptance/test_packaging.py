"""The package as a user gets it: built, installed elsewhere, and used as the docs say."""

import json
import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import django
import pytest

from tests.support import hosted
from tests.support.docs import ROOT, blocks, follow, run
from tests.support.example import call, database_env, demo
from tests.support.rounding import node
from tests.support.servers import free_port, listening, wait_for
from tests.support.site import PARTS, Site
from tests.support.web import running


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A git repository of the files as they are now."""
    folder = tmp_path_factory.mktemp("clone") / "django_snowflake"
    listing = run("git", "ls-files", "-co", "--exclude-standard", folder=ROOT, env=None)
    for name in listing.splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    commit = "git init -q && git add . && git -c user.name=test -c user.email=test commit -qm test"
    run("sh", "-c", commit, folder=folder, env=None)
    return folder


@pytest.fixture(scope="module")
def dist(clone):
    run(sys.executable, "-m", "build", "--no-isolation", folder=clone, env=None)
    return clone / "dist"


@pytest.fixture
def project(clone, request):
    """An empty folder beside the clone, and a shell's environment in which .venv comes first."""
    folder = clone.parent / request.node.name.replace("[", "_").strip("]")
    folder.mkdir()
    dropped = ("DJANGO", "PYTHONPATH", "PYTHONDONT", "COVERAGE")
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    path = [folder / ".venv/bin", Path(sys.executable).parent, env["PATH"]]
    return folder, env | {"PATH": os.pathsep.join(map(str, path)), "PIP_COMPILE": "no"}


def test_the_wheel_and_the_sdist_carry_the_package_and_nothing_else(clone, dist):
    package = clone / "django_snowflake"
    files = {str(path.relative_to(clone)) for path in package.rglob("*") if path.is_file()}
    for name in ("py.typed", "time_filter.html", "time_filter.css", "django.mo"):
        assert any(file.endswith(name) for file in files)
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files
    with tarfile.open(next(dist.glob("*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert names == files | {".gitignore", "LICENSE", "PKG-INFO", "README.md", "pyproject.toml"}


def test_the_tutorial(project):
    printed = follow(blocks("docs/tutorial.md"), *project)
    assert "CREATED AT" in printed
    assert "No problems found." in printed


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("extras", ["", "[drf,ntp,postgres]"])
def test_the_readme(clone, dist, project, source, extras):
    url = next(dist.glob("*.whl")).as_uri() if source == "wheel" else f"git+{clone.as_uri()}"
    set_up = f"""
        python -m venv --without-pip .venv
        pip --python .venv install --no-compile "django-snowflake-id{extras} @ {url}" \
            django=={django.__version__}
        django-admin startproject mysite . && python manage.py startapp blog
        echo 'INSTALLED_APPS += ["blog"]' >> mysite/settings.py
    """
    *files, session = [block for block in blocks("README.md") if block[0] in ("python", "pycon")]
    migrate = "python manage.py makemigrations && python manage.py migrate"
    probe = (
        "from importlib.util import find_spec; "
        "print([bool(find_spec(name)) for name in ('rest_framework', 'ntplib', 'psycopg')])"
    )
    steps = [("sh", set_up), *files, ("sh", migrate), session, ("sh", f'python -c "{probe}"')]
    assert follow(steps, *project).endswith(f"{[bool(extras)] * 3}\n")


NODE_CLIENT = """
    const get = path => fetch(text + path).then(response => response.text());
    Promise.all(["serializer", "response", "json", "page"].map(get)).then(bodies => {
        const parsed = bodies.map(body => JSON.parse(body.match(/{.*}/)[0]));
        console.log(JSON.stringify(parsed.map(each => `${each.id}`)));
    });
"""


@pytest.fixture
def readme_site(project):
    """The README's project, with DRF, on the packages of this environment."""
    folder, env = project
    start = "django-admin startproject mysite . && python manage.py startapp blog"
    apps = (
        "python",
        '# mysite/settings.py, at the end\nINSTALLED_APPS += ["rest_framework", "blog"]\n',
    )
    *files, session = [block for block in blocks("README.md") if block[0] in ("python", "pycon")]
    migrate = "python manage.py makemigrations && python manage.py migrate"
    follow([("sh", start), apps, *files, ("sh", migrate), session], folder, env)
    shutil.copy(PARTS / "readme_urls.py", folder / "mysite/urls.py")
    return SimpleNamespace(folder=folder, env=env)


def test_node_gets_exact_ids_from_the_readme_project(readme_site):
    code = "from blog.models import Post; print(Post.objects.get().pk)"
    shell = ("python", "manage.py", "shell", "--no-imports", "-c", code)
    key, port = run(*shell, **vars(readme_site)).strip(), free_port()
    with running(readme_site, f"python manage.py runserver --noreload 127.0.0.1:{port}"):
        wait_for(lambda: listening(port))
        assert node(NODE_CLIENT, f"http://127.0.0.1:{port}/") == [key] * 4


OPTIONAL = [
    "adapters",
    "doctor",
    "operations",
    "postgres",
    "public",
    "sharding",
    "tickets",
    "widening",
]


def test_the_readme_project_loads_no_optional_part(readme_site):
    script = (ROOT / "tests/scripts/loaded_lines.py").read_text()
    shell = ("python", "manage.py", "shell", "--no-imports", "-c", script)
    loaded = json.loads(run(*shell, **vars(readme_site)))
    parts = {name.split(".")[1] for name in loaded}
    assert parts >= {"rest_framework", "admin", "workers"}
    assert parts.isdisjoint(OPTIONAL)
    assert sum(loaded.values()) <= 8300


def test_mypy_knows_that_an_id_is_an_int(dist, site):
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        wheel.extractall(site.folder / "installed")
    site.env["PYTHONPATH"] = f"{site.folder}{os.pathsep}{site.folder / 'installed'}"

    site.models("typed")
    site.write(
        "mypy.ini",
        "[mypy]\nstrict = True\nplugins = mypy_django_plugin.main\n"
        "[mypy.plugins.django-stubs]\ndjango_settings_module = settings\n",
    )
    assert "Success" in run(sys.executable, "-m", "mypy", "app", folder=site.folder, env=site.env)


def test_the_example_on_a_server_like_neon_as_a_role_that_owns_only_its_schema(dist, tmp_path):
    with zipfile.ZipFile(next(dist.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    with hosted.neon_like() as server:
        site = Site(tmp_path, hosted.confined_role(server, server.new_database(), "board"))
        env = database_env(site) | {"LEASE_TABLE": "board.leases"}
        with demo(tmp_path, PYTHONPATH=str(tmp_path / "installed"), **env) as board:
            post = call(f"{board.url}/api/posts/", {"text": "Hello"})
            assert call(f"{board.url}/api/posts/{post['id']}/") == post
            manage = (sys.executable, "example_project/manage.py")
            code = "import django_snowflake.tickets as t; print(t.__file__, t.next_ticket('t'))"
            printed = run(*manage, "shell", "-c", code, folder=tmp_path, env=board.env)
            assert printed.endswith("installed/django_snowflake/tickets/__init__.py 1\n")
            printed = run(*manage, "snowflake", "doctor", folder=tmp_path, env=board.env)
        assert "noticed by Neon's timeline ID" in printed
        in_public = "SELECT FROM pg_tables WHERE schemaname = 'public'"
        assert not server.sql(in_public, site.database["NAME"])
