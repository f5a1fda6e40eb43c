"""The last release, taken from this clone's history."""

import io
import subprocess
import tarfile

import pytest

from .docs import ROOT

LAST_RELEASE = "5d9adb1"  # 1.2.0


def last_release_env(site):
    """The environment in which a process of the site runs that release."""
    command = ["git", "archive", LAST_RELEASE, "django_snowflake"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("this clone does not have the last release in its history")
    folder = site.folder / "release-before"
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"NEW_INTERPRETER": "1", "PYTHONPATH": f"{folder}:{site.env['PYTHONPATH']}"}
