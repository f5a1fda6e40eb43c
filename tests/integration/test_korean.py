import gettext
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.exceptions import ValidationError
from django.utils import translation

import django_snowflake
from django_snowflake.forms import SnowflakeIdField
from tests.support.servers import program
from tests.testapp.models import Post

CATALOG = "locale/ko/LC_MESSAGES/django"


def test_a_validation_message():
    with translation.override("ko"), pytest.raises(ValidationError, match="반올림"):
        SnowflakeIdField().clean("1.54182E+18")


def test_the_admin(admin_client, settings):
    settings.LANGUAGE_CODE = "ko"
    post = Post.objects.create()
    assert "날짜로 필터링" in admin_client.get("/admin/testapp/post/").text
    assert "워커" in admin_client.get(f"/admin/testapp/post/{post.id}/change/").text


def test_the_compiled_catalog_has_every_message_of_the_source(tmp_path):
    package = Path(django_snowflake.__file__).parent
    copy = shutil.copytree(package, tmp_path / "copy")
    msgfmt = program("msgfmt")
    subprocess.run(
        [sys.executable, "-Pm", "django", "makemessages", "-l", "ko"],
        cwd=copy,
        check=True,
        env={"PATH": str(Path(msgfmt).parent)},
    )
    command = [msgfmt, "--check-format", "--statistics", "-o", "fresh.mo", f"{CATALOG}.po"]
    counts = subprocess.run(command, cwd=copy, env={}, capture_output=True, text=True, check=True)
    assert counts.stderr.endswith(" translated messages.\n")  # None is untranslated or fuzzy.

    def messages(path):
        with path.open("rb") as file:
            return gettext.GNUTranslations(file)._catalog | {"": ""}

    assert messages(package / f"{CATALOG}.mo") == messages(copy / "fresh.mo")
