import os
import subprocess
import sys
import venv
from pathlib import Path

import django
import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd=None):
    env = {k: v for k, v in os.environ.items() if k not in ("DJANGO_SETTINGS_MODULE", "PYTHONPATH")}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return folder


def test_a_new_project_needs_only_the_installed_apps_line(dist, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env/bin/python"
    run(python, "-m", "pip", "install", *dist.glob("*.whl"), f"django=={django.__version__}")
    run(python, "-m", "django", "startproject", "mysite", ".", cwd=tmp_path)
    run(python, "manage.py", "startapp", "blog", cwd=tmp_path)
    with (tmp_path / "mysite/settings.py").open("a") as settings:
        settings.write('INSTALLED_APPS += ["django_snowflake", "blog"]\n')
    (tmp_path / "blog/models.py").write_text(
        "from django_snowflake.models import SnowflakeModel\nclass Post(SnowflakeModel): pass\n"
    )
    run(python, "manage.py", "makemigrations", cwd=tmp_path)
    run(python, "manage.py", "migrate", cwd=tmp_path)
    code = "p = Post(); id_ = p.id; p.save(); print(Post.objects.get().id == id_ > 10**18)"
    assert run(python, "manage.py", "shell", "-v0", "-c", code, cwd=tmp_path) == "True\n"
