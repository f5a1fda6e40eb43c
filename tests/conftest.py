import os
import secrets
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain

import pytest
from django.conf import settings as django_settings
from django.db import connections
from hypothesis import settings as hypothesis_settings

from tests.support.router import Router
from tests.support.servers import MariaDB, MySQL, Postgres, PostgresAt, missing
from tests.support.site import Site

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

VENDORS = ["sqlite", "postgresql", "mariadb", "mysql"]
UNSYNCED = ["--debug-no-sync", "--innodb-flush-method=nosync", "--skip-innodb-file-per-table"]


def start_postgresql(stack):
    return stack.enter_context(Postgres("max_connections=300"))


def start_mysql(stack, kind=MySQL, options=("--skip-log-bin", "--innodb-doublewrite=OFF")):
    server = stack.enter_context(kind("--innodb-flush-log-at-trx-commit=2", *options))
    for zone in ("UTC", "America/Sao_Paulo"):
        server.load_time_zone(zone)
    return server


SERVERS = {
    "postgresql": (Postgres, start_postgresql),
    "mariadb": (MariaDB, lambda stack: start_mysql(stack, MariaDB, UNSYNCED)),
    "mysql": (MySQL, start_mysql),
}


def pytest_addoption(parser):
    parser.addoption(
        "--one-variant",
        action="store_true",
        help="run each slow test, and each that has a site on several databases, only once",
    )


def keep_one_variant(config, items):
    """A test's name picks the variant, so that together the tests still meet every database."""
    variants = defaultdict(list)
    for item in sorted(items, key=lambda item: item.nodeid):
        has_vendor = hasattr(item, "callspec") and "vendor" in item.callspec.params
        if has_vendor or item.get_closest_marker("slow"):
            variants[item.nodeid.partition("[")[0]].append(item)
    for name, found in variants.items():
        del found[zlib.crc32(name.encode()) % len(found)]
    dropped = set(chain(*variants.values()))
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.parent.name == "acceptance":
            item.add_marker("slow")
        values = getattr(item, "callspec", None) and list(item.callspec.params.values())
        is_named = "postgresql" in item.name or Postgres in (values or ())
        if is_named or {"postgresql", "servers", "cluster"} & set(item.fixturenames):
            item.add_marker("postgresql")
    if config.getoption("--one-variant"):
        keep_one_variant(config, items)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    """Start one server of each kind for all of the workers."""
    stack = ExitStack()
    config.add_cleanup(stack.close)
    wanted = [name for name, (kind, _) in SERVERS.items() if kind.installed()]
    with ThreadPoolExecutor() as threads:
        servers = threads.map(lambda name: SERVERS[name][1](stack), wanted)
        config.ports = {name: server.port for name, server in zip(wanted, servers, strict=True)}


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["ports"] = node.config.ports


def shared_server(config, name):
    kind, start = SERVERS[name]
    if port := getattr(config, "workerinput", {}).get("ports", {}).get(name):
        yield kind.at(port)
    else:
        with ExitStack() as stack:
            yield start(stack)


@pytest.fixture(scope="session")
def postgresql(pytestconfig):
    if url := os.environ.get("DATABASE_URL"):
        yield PostgresAt(url)
    else:
        yield from shared_server(pytestconfig, "postgresql")


@pytest.fixture(scope="session")
def mariadb(pytestconfig):
    yield from shared_server(pytestconfig, "mariadb")


@pytest.fixture(scope="session")
def mysql(pytestconfig):
    yield from shared_server(pytestconfig, "mysql")


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    for alias, database in django_settings.DATABASES.items():
        if alias != "default":
            address = request.getfixturevalue(alias).settings
            database.update({key: address[key] for key in ("HOST", "PORT", "USER", "PASSWORD")})
            database["TEST"]["NAME"] = f"test_snowflake_{secrets.token_hex(6)}"
            database["TEST"]["DEPENDENCIES"] = []


def _on(vendor):
    alias = "default" if vendor == "sqlite" else vendor
    aliases = {"default", alias} & set(django_settings.DATABASES)
    return pytest.param(alias, id=vendor, marks=pytest.mark.django_db(databases=aliases))


@pytest.fixture(params=[_on(vendor) for vendor in VENDORS])
def database(request, monkeypatch):
    """Runs an in-process test on each database, and gives it the connection."""
    if request.param not in django_settings.DATABASES:
        missing(request.param)
    monkeypatch.setattr(Router, "alias", request.param)
    return connections[request.param]


@pytest.fixture
def new_database(request):
    """Makes an empty database on a shared server, and returns its entry for DATABASES."""
    made = []

    def make(vendor):
        server = request.getfixturevalue(vendor)
        made.append((server, server.new_database()))
        return made[-1][1]

    yield make
    for server, database in made:
        server.drop_database(database["NAME"])


@pytest.fixture
def vendor():
    """The database of `site`. A test chooses others by parametrizing this name."""
    return "sqlite"


@pytest.fixture
def site(tmp_path, vendor, new_database):
    with Site(tmp_path, None if vendor == "sqlite" else new_database(vendor)) as site:
        yield site


def on(*vendors):
    return pytest.mark.parametrize("vendor", vendors or VENDORS)
