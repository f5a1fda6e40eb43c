import subprocess
import sys
from dataclasses import FrozenInstanceError, replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from django_snowflake import InvalidId, Layout, LayoutExhausted, decode
from django_snowflake.core.layout import PRESETS, bits_of, from_fingerprint

# IDs that these systems or their documentation have published: time, worker, shard, sequence.
PUBLISHED = [
    ("twitter", 1541815603606036480, "2022-06-28T16:07:40.105Z", 378, 0, 0),
    ("twitter", 1098230906194546688, "2019-02-20T14:40:26.837Z", 333, 0, 0),
    ("twitter", 1149825924029980674, "2019-07-12T23:40:37.678Z", 378, 0, 2),
    ("discord", 175928847299117063, "2016-04-30T11:18:25.796Z", 32, 0, 7),
    ("discord", 90339695967350784, "2015-09-07T06:57:41.949Z", 3, 0, 0),
    ("instagram", 11637205501278089, "2011-09-09T22:28:04.721Z", 0, 1341, 905),
    ("instagram", 1671372309237077023, "2017-12-16T22:25:27.280Z", 0, 5, 31),
    ("instagram", 2592252466151482347, "2021-06-09T12:09:56.547Z", 0, 1464, 1003),
    ("sonyflake", 314948827708654619, "2020-08-12T17:35:29.980Z", 1051, 0, 0),
    ("sonyflake", 133591991597400075, "2017-03-10T14:37:12.040Z", 11, 0, 0),
    ("mastodon", 103270115826048975, "2019-12-08T03:48:33.849Z", 0, 0, 40911),
    ("mastodon", 113010503322889311, "2024-08-23T08:57:12.050Z", 0, 0, 60511),
    ("tsid", 38390726480144748, "2020-04-15T22:31:02.458Z", 74, 0, 2412),
    ("tsid", 393499549856804768, "2022-12-21T20:26:43.553Z", 986, 0, 4000),
    ("tsid", 10, "2020-01-01T00:00:00.000Z", 0, 0, 10),
]


@pytest.mark.parametrize(("name", "id_", "time", "worker", "shard", "sequence"), PUBLISHED)
def test_published_ids(name, id_, time, worker, shard, sequence):
    parts = decode(str(id_), layout=name)
    assert parts.created_at == datetime.fromisoformat(time)
    assert parts.created_at.tzinfo is UTC
    assert (parts.id, parts.worker_id, parts.shard, parts.sequence) == (
        id_,
        worker,
        shard,
        sequence,
    )
    assert (
        Layout.preset(name).compose(time, worker_id=worker, shard=shard, sequence=sequence) == id_
    )


@pytest.mark.parametrize("value", [-1, "-1", 1.0, True, 10765432100123456789, None, "", b"1"])
def test_decode_refuses(value):
    with pytest.raises(InvalidId):
        decode(value)


def test_decode_refuses_an_id_too_wide_for_the_layout():
    assert decode(2**53 - 1, "js53").sequence == 255
    with pytest.raises(ValueError, match="too large for this layout"):
        decode(2**53, "js53")


@given(st.sampled_from(list(PRESETS.values())), st.data())
def test_compose_inverts_decode(layout, data):
    highest = layout.max_id(layout.ends_at - timedelta(microseconds=1))
    assert highest <= 2**63 - 1
    number = data.draw(st.integers(0, highest))
    p = layout.decode(number)
    assert number == layout.compose(
        p.created_at, worker_id=p.worker_id, shard=p.shard, sequence=p.sequence
    )
    assert layout.min_id(p.created_at) <= number <= layout.max_id(p.created_at)
    assert layout.max_id(p.created_at) == highest or (
        layout.max_id(p.created_at) + 1
        == layout.min_id(p.created_at + timedelta(milliseconds=layout.tick_ms))
    )


@pytest.mark.parametrize(("name", "year"), [("twitter", 2080), ("instagram", 2046), ("js53", 2112)])
def test_end(name, year):
    layout = Layout.preset(name)
    assert layout.ends_at.year == year
    for outside in (layout.ends_at, layout.epoch - 1):
        with pytest.raises(LayoutExhausted):
            layout.compose(outside)


def test_compose_refuses_a_part_that_does_not_fit():
    with pytest.raises(ValueError, match="worker must be 0 to 1023"):
        Layout().compose("2025-01-01T00:00Z", worker_id=1024)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"time_bits": 43}, "65 bits"),
        ({"tick_ms": 0}, "tick_ms"),
        ({"worker_bits": 1.5}, "worker_bits"),
        ({"order": ("worker",)}, "order"),
        ({"order": ("worker", "sequence", "node")}, "order"),
        ({"epoch": "2025-01-01"}, "time zone"),
        ({"epoch": 1.5}, "aware datetime"),
        ({"tick_ms": 1000}, "year 9998"),
    ],
)
def test_bad_layout(options, cause):
    with pytest.raises(ValueError, match=cause):
        Layout(**options)


def test_layouts_are_values():
    assert Layout(order=("worker", "sequence")) == Layout.preset(" Twitter ")
    assert replace(Layout(), epoch=1420070400000, time_bits=42) == Layout.preset("discord")
    with pytest.raises(FrozenInstanceError):
        Layout().epoch = 0
    for layout in PRESETS.values():
        assert (
            from_fingerprint(bits_of(layout).fingerprint)
            == layout
            == Layout(**layout.deconstruct()[2])
        )


def test_decode_needs_no_django_settings():
    code = "from django_snowflake import decode; print(decode(1541815603606036480).worker_id)"
    assert subprocess.check_output([sys.executable, "-c", code], env={}) == b"378\n"
