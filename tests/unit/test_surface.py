"""The reference lists all that is public, and every import path in a migration still works."""

import inspect
import pkgutil
import re
import subprocess
import sys
import tomllib
from importlib import import_module
from json import JSONEncoder
from pathlib import Path

import pytest
from django.core.management import load_command_class
from django.db.migrations.operations.base import Operation
from django.db.migrations.writer import MigrationWriter
from django.db.models import QuerySet

import django_snowflake
from django_snowflake import Layout, conf
from django_snowflake.fields import SnowflakeAutoField, SnowflakeField
from django_snowflake.postgres import NextId
from django_snowflake.sharding import ShardedIdField
from django_snowflake.tickets import TicketField
from tests.support.docs import ROOT

PACKAGE = Path(django_snowflake.__file__).parent
REFERENCE = ROOT / "docs/reference"


def public():
    found = pkgutil.walk_packages(django_snowflake.__path__, "django_snowflake.")
    # graphene-django cannot share an environment with strawberry, and drf-yasg is not always there.
    names = (each.name for each in found if not each.name.endswith((".graphene", ".yasg")))
    for module in map(import_module, ["django_snowflake", *names]):
        for name in getattr(module, "__all__", ()):
            yield module.__name__, name, getattr(module, name)


def flags():
    for command in ("snowflake", "snowflake_lease", "snowflake_ticket", "snowflake_shard"):
        parser = load_command_class("django_snowflake", command).create_parser("", command)
        for action, subparser in parser._subparsers._group_actions[0].choices.items():
            own = [each for each in subparser._actions[1:] if each.help != "==SUPPRESS=="]
            yield command, action, [flag for each in own for flag in each.option_strings]


def setting_names(settings):
    settings.SNOWFLAKE = {"?": 1}
    return re.findall(r"[A-Z_]{2,}", conf.read()[1][0].hint)


def test_the_reference_lists_all_of_it(settings):
    api, commands = (REFERENCE / "api.md").read_text(), (REFERENCE / "commands.md").read_text()
    assert [name for _, name, _ in public() if not re.search(f"`{name}[`(]", api)] == []
    for command, action, own in flags():
        row = re.search(rf"## {command}\n.*?\| `{action}\b(.*?)`", commands, re.DOTALL)[1]
        assert [flag for flag in own if flag not in f"{row} --no-input"] == []
    keys = re.findall(r"^\| `([A-Z_]+)`", (REFERENCE / "settings.md").read_text(), re.MULTILINE)
    assert sorted(keys) == sorted(setting_names(settings))
    source = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    documented = re.findall(r"`([EW]\d{3})`", (REFERENCE / "checks-and-errors.md").read_text())
    assert set(documented) == set(re.findall(r"django_snowflake\.([EW]\d{3})", source))


@pytest.mark.slow
def test_it_needs_nothing_that_only_posix_has(tmp_path):

    assert (
        int(
            subprocess.check_output(
                [sys.executable, ROOT / "tests/scripts/without_posix.py"], cwd=tmp_path
            )
        )
        > 10**18
    )


def written_path(value):
    """What Django writes into a migration for this value, or for an instance of this class."""
    if isinstance(value, type) and issubclass(value, Operation):
        return f"{value.__module__}.{value.__name__}"  # As squashmigrations does.
    if isinstance(value, type) and issubclass(value, QuerySet):
        return value.as_manager().deconstruct()[2]
    return MigrationWriter.serialize(value)[0].partition("(")[0]


def test_every_path_that_django_can_write_into_a_migration_is_pinned():
    pinned = (ROOT / "tests/frozen/migration_paths.txt").read_text().split()
    assert all(map(pkgutil.resolve_name, pinned))
    values = [Layout(), NextId(), SnowflakeAutoField(db_default=NextId()), SnowflakeField()]
    values += [ShardedIdField(), TicketField()]
    values += [
        value
        for _, _, value in public()
        if inspect.isfunction(value)
        or (isinstance(value, type) and issubclass(value, Operation | QuerySet | JSONEncoder))
    ]
    assert set(map(written_path, values)) - set(pinned) == set()


def test_the_layers_in_the_manual_are_those_that_are_enforced():
    linter = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    table = (ROOT / "docs/architecture.md").read_text().split("|---|---|\n")[1].split("\n\n")[0]
    documented = [re.findall(r"\w+", row.split("|")[1]) for row in table.splitlines()]
    assert documented == [re.findall(r"\w+", layer) for layer in linter["contracts"][0]["layers"]]
