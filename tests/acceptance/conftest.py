from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.proxy import Proxy
from tests.support.servers import Postgres, wait_for
from tests.support.site import Site


@pytest.fixture
def kind():
    """The server of `cluster`. A test chooses others by parametrizing this name."""
    return Postgres


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def cluster(kind, stack, tmp_path):
    """A site behind a proxy. lag() starts losing writes, and lose() makes that final."""
    logged = [] if kind is Postgres else ["--log-bin=log", "--server-id=1"]
    primary = stack.enter_context(kind(*logged))
    if kind is not Postgres:
        replica = stack.enter_context(kind("--server-id=2"))
        replica.follow(primary)
    database = primary.new_database()
    proxy = stack.enter_context(Proxy(database))
    site = stack.enter_context(Site(tmp_path, proxy.settings))
    site.snowflake(LEASE_POOL="0-7", LEASE_TTL=4, LEASE_TIMEOUT=10)
    site.manage("migrate")
    cluster = SimpleNamespace(site=site, primary=primary, name=database["NAME"])

    def lag():
        if kind is Postgres:
            cluster.standby = stack.enter_context(cluster.primary.standby())
        else:
            cluster.standby = replica
            primary.sql("CREATE DATABASE caught_up")
            wait_for(lambda: ("caught_up",) in replica.sql("SHOW DATABASES"))
        cluster.standby.fall_behind()

    def lose():
        cluster.primary.crash()
        cluster.standby.promote()
        cluster.primary = cluster.standby
        proxy.point_at(cluster.primary.settings)

    cluster.lag, cluster.lose = lag, lose
    return cluster
