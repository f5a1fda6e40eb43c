from datetime import UTC, datetime
from importlib import metadata

import pytest
import time_machine
from django.core import checks
from django.core.exceptions import ImproperlyConfigured

from django_snowflake import Layout, conf, next_id


def found(**options):
    messages = checks.run_checks(databases=[], **options)
    return {m.id.partition(".")[2]: m for m in messages if m.id.startswith("django_snowflake.")}


def test_no_settings_are_needed():
    assert found(include_deployment_checks=True) == {}
    assert conf.get().lease_pool == range(1023)


@pytest.mark.parametrize(
    "epoch",
    [
        "2025-01-01T00:00:00+09:00",
        1735657200000,
        " 1735657200000\n",
        datetime(2024, 12, 31, 15, tzinfo=UTC),
    ],
)
def test_epoch_forms(settings, epoch):
    settings.SNOWFLAKE = {"EPOCH": epoch}
    assert conf.get().layout == Layout(epoch=1735657200000)


def test_values_from_the_environment(settings):
    settings.SNOWFLAKE = {"WORKER_ID": "0", "LEASE_POOL": "8 - 511", "LEASE_TTL": "1.5\n"}
    settings.SNOWFLAKE |= {"STATE_DIR": "/var/lib/app"}
    config = conf.get()
    assert (config.worker_id, config.lease_pool, config.lease_ttl) == (0, range(8, 512), 1.5)
    settings.SNOWFLAKE = {"WORKER_ID": ""}
    assert conf.get().worker_id is None


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("LAYOUT", "twiter"),
        ("LAYOUT", 5),
        ("EPOCH", "2025-01-01"),
        ("EPOCH", 1735657200),
        ("EPOCH", "2999-01-01T00:00Z"),
        ("EPOCH", "yesterday"),
        ("WORKER_ID", 1023),
        ("WORKER_ID", -1),
        ("WORKER_ID", True),
        ("WORKER_ID", "web-1"),
        ("LEASE_POOL", "0-1023"),
        ("LEASE_POOL", "9-3"),
        ("LEASE_POOL", [1, 2]),
        ("LEASE_DATABASE", "nowhere"),
        ("LEASE_TABLE", 'x"; DROP TABLE y'),
        ("LEASE_TABLE", 5),
        ("LEASE_TTL", 0),
        ("LEASE_TTL", "nan"),
        ("LEASE_TIMEOUT", "soon"),
        ("STATE_DIR", "relative"),
        ("DRF_STRING_IDS", "maybe"),
        ("SHARDS", {"0-9": "default"}),
        ("TICKET_SERVERS", []),
        ("TICKET_SERVERS", {"default"}),
        ("TICKET_SERVERS", "default, default"),
        ("TICKET_SERVERS", ["nowhere"]),
        ("TICKET_BLOCK", 0),
    ],
)
def test_bad_value_is_named(settings, key, value):
    settings.SNOWFLAKE = {key: value}
    error = found()["E001"]
    assert key in error.msg
    assert error.hint
    with pytest.raises(ImproperlyConfigured, match=key):
        next_id()


@pytest.mark.parametrize(
    ("shards", "cause"),
    [
        ({"0-9": "default", "12-19": "default"}, "gap of 2 shards, the first being 10"),
        ({"1-9": "default"}, "the first being 0"),
        ({"0-9": "default", range(8, 20): "default"}, "overlap from shard 8 to 9"),
        ({"0-2048": "default"}, "out of range"),
        ({"0-9": "nowhere"}, "no database 'nowhere'"),
        (["default"], "not a dict"),
    ],
)
def test_bad_shard_map(settings, shards, cause):
    settings.SNOWFLAKE = {"LAYOUT": "sharded", "SHARDS": shards}
    assert cause in found()["E001"].msg


def test_not_a_dict(settings):
    settings.SNOWFLAKE = 7
    assert "not a dict" in found()["E001"].msg


def test_unknown_key(settings):
    settings.SNOWFLAKE = {"worker": 1}
    assert found()["E002"].hint == 'Did you mean "WORKER_ID"?'


def test_name_clash(tmp_path, monkeypatch):
    info = tmp_path / "django_snowflake-5.2.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: django-snowflake\nVersion: 5.2\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert metadata.version("django-snowflake") == "5.2"
    assert "warehouse" in found()["E004"].msg


def test_layout_without_worker_bits(settings):
    settings.SNOWFLAKE = {"LAYOUT": "mastodon"}
    assert "worker bits" in found()["E005"].msg
    with pytest.raises(ImproperlyConfigured, match="worker bits"):
        next_id()


@pytest.mark.parametrize(("year", "ids"), [(2075, []), (2076, ["W001"]), (2081, ["E006"])])
def test_time_left(year, ids):
    with time_machine.travel(datetime(year, 1, 1, tzinfo=UTC)):
        assert list(found()) == ids


def test_a_fixed_worker_id_needs_a_state_dir(settings, tmp_path):
    settings.SNOWFLAKE = settings.SNOWFLAKE | {"WORKER_ID": 1}
    assert "every account on this host" in found()["E001"].msg
    with pytest.raises(ImproperlyConfigured, match="STATE_DIR"):
        next_id()
    settings.SNOWFLAKE = settings.SNOWFLAKE | {"STATE_DIR": tmp_path}
    assert found(include_deployment_checks=True) == {}


def test_an_epoch_so_recent_that_ids_would_have_no_time(settings):
    now = datetime.now(UTC)
    for options in ({"EPOCH": now}, {"LAYOUT": Layout(epoch=now)}):
        settings.SNOWFLAKE = options
        assert "move it back by an hour" in found()["E001"].msg


def test_the_default_skip_covers_a_hundred_blocks(settings):
    assert (conf.get().ticket_block, conf.get().ticket_skip) == (10_000, 1_000_000)
    settings.SNOWFLAKE = {"TICKET_BLOCK": 10**6}
    assert conf.get().ticket_skip == 10**8
