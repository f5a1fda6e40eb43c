"""Earlier releases, taken from this clone's history."""

import io
import subprocess
import tarfile

import pytest

from .docs import ROOT

COMMITS = {"1.0": "8fb12a9", "1.1": "231dc65", "1.2": "5d9adb1"}


def release_env(site, version):
    """The environment in which a process of the site runs that release."""
    command = ["git", "archive", COMMITS[version], "django_snowflake"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this clone does not have release {version} in its history")
    folder = site.folder / f"release-{version}"
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"NEW_INTERPRETER": "1", "PYTHONPATH": f"{folder}:{site.env['PYTHONPATH']}"}
