"""What is replaced in Django and DRF is what the manual says, and no other model notices it."""

import re
import sys
from importlib import import_module
from types import FunctionType

import pytest

from tests.support import sharded
from tests.support.docs import ROOT
from tests.support.remote import app
from tests.support.site import sqlite

KEY, PUBLIC = "an ID field", "a public ID"
KEY_DRF, PUBLIC_DRF = f"{KEY}, with DRF", f"{PUBLIC}, with DRF"
PACKAGES = ("django.", "rest_framework", "drf_spectacular", "strawberry")


def documented(*causes):
    page = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(
        r"^\| (.+?) \| (`.+?) \|", page.partition("## Patches")[2].split("##")[0], re.M
    )
    return sorted(
        {
            name
            for cause, names in rows
            if not causes or cause.strip("`") in causes
            for name in re.findall(r"`(\w+\.\w+)`", names)
        }
    )


def is_ours(function):
    return function.__globals__["__name__"].startswith("django_snowflake")


def replaced():
    """Every attribute of Django's and DRF's classes whose code is in our package."""
    found = set()
    modules = [m for name, m in sys.modules.items() if name.startswith(PACKAGES)]
    for module in modules:
        for name, value in vars(module).items():
            if type(value) is FunctionType and is_ours(value):
                found.add(f"{module.__name__.rpartition('.')[2]}.{name}")
        classes = (value for value in vars(module).values() if issubclass(type(value), type))
        for owner in (each for each in classes if each.__module__ == module.__name__):
            for name, value in vars(owner).items():
                function = value.fget if type(value) is property else value
                if type(function) is FunctionType and is_ours(function):
                    found.add(f"{owner.__name__}.{name}")
    return sorted(found)


@pytest.mark.parametrize(
    ("part", "settings", "causes", "most"),
    [
        ("plain", {}, ["nothing"], 0),
        ("plain", {"DRF_STRING_IDS": True}, [KEY_DRF], 1),
        ("post", {}, [KEY, KEY_DRF], 3),
        ("public", {}, [KEY, KEY_DRF, PUBLIC, PUBLIC_DRF], 12),
    ],
)
def test_the_table_in_the_manual(site, part, settings, causes, most):
    site.settings(INSTALLED_APPS=["rest_framework", "django_snowflake", "app"])
    site.snowflake(**settings)
    site.models(part)
    assert site.process()(replaced) == documented(*causes)
    assert len(documented(*causes)) <= most


def test_the_table_for_a_project_with_everything(site):
    sharded.set_up(site, sqlite(site.folder / "e"), sqlite(site.folder / "w"))
    adapted = ["django_filters", "drf_spectacular", "strawberry_django"]
    site.settings(INSTALLED_APPS=[*site.setting("INSTALLED_APPS"), *adapted])
    assert site.process()(replaced) == documented()


@pytest.mark.parametrize(
    "first",
    ["rest_framework.generics", "django_snowflake.rest_framework", "drf_spectacular.openapi"],
)
def test_drf_sends_strings_without_being_an_app_and_with_no_import_hook(site, first):
    site.migrate()

    def scenario():
        hooks = [each for each in sys.meta_path if "snowflake" in getattr(each, "__module__", "")]
        import_module(first)
        from rest_framework import serializers

        class Serializer(serializers.ModelSerializer):
            class Meta:
                model, fields = app.Post, ["id"]

        return hooks, Serializer(app.Post(id=2**60)).data["id"]

    assert site.process(NEW_INTERPRETER="1")(scenario) == [[], str(2**60)]


def test_a_later_django_may_pass_other_arguments_for_a_model_of_its_own(site):
    site.settings(
        INSTALLED_APPS=[
            "django.contrib.auth",
            "django.contrib.contenttypes",
            "django_snowflake",
            "app",
        ]
    )
    site.import_first("later_django")

    def scenario():
        from django.contrib.auth.models import Group

        return [Group.objects.all()._insert("a", new="b"), Group()._save_table("a", new="b")]

    assert site.process()(scenario) == [[["a"], {"new": "b"}]] * 2


def test_nested_routers_with_string_ids_and_no_snowflake(site):
    site.settings(INSTALLED_APPS=["rest_framework", "django_snowflake", "app"])
    site.snowflake(DRF_STRING_IDS=True)
    for part in ("plain", "post"):
        site.models(part)

        def fields():
            from django.apps import apps
            from rest_framework_nested.serializers import NestedHyperlinkedModelSerializer

            class Serializer(NestedHyperlinkedModelSerializer):
                class Meta:
                    model, fields = apps.get_models()[0], ["url"]

            return list(Serializer().fields)

        assert site.process()(fields) == ["url"]
