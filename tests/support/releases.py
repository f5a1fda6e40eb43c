"""Earlier releases, taken from this clone's history."""

import io
import subprocess
import tarfile

import pytest

from .docs import ROOT

LAST_RELEASE = "32a56af"  # 2.0.0
RELEASE_1_2 = "5d9adb1"


def release_env(site, release=LAST_RELEASE):
    """The environment in which a process of the site runs that release."""
    command = ["git", "archive", release, "django_snowflake"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("this clone does not have that release in its history")
    folder = site.folder / f"release-{release}"
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"NEW_INTERPRETER": "1", "PYTHONPATH": f"{folder}:{site.env['PYTHONPATH']}"}
