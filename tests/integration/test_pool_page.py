"""The admin's page for the pool, on a lease table in an SQLite file."""

import re

import pytest
from django.db import connections

from django_snowflake import Layout, conf, to_base32
from django_snowflake.workers.pool import open_pool
from django_snowflake.workers.table import NOBODY, RESERVED, LeaseRow
from tests.publicapp.models import Story
from tests.support.servers import free_port

URL = "/admin/django_snowflake/pool/"
ID = 1541815603606036480

pytestmark = pytest.mark.urls("tests.site_parts.pool_urls")


@pytest.fixture(autouse=True)
def leases(admin_user, tmp_path, monkeypatch, settings):
    """The entry of the lease database, which only private connections ever use."""
    entry = connections.settings["default"] | {"NAME": tmp_path / "db"}
    monkeypatch.setitem(connections.settings, "leases", entry)
    settings.SNOWFLAKE = settings.SNOWFLAKE | {"LEASE_DATABASE": "leases"}
    yield entry
    monkeypatch.undo()  # Django's test case looks through the databases as it ends.


def store(make_rows):
    with open_pool() as pool:
        pool.table.require(conf.get().layout)
        pool.table.session.execute("PRAGMA synchronous = OFF")
        for row in make_rows(pool.now()):
            pool.table.swap(None, row)


def text(response):
    assert response.status_code == 200
    return " ".join(re.sub("<[^>]*>", " ", response.text).split())


def cells(response):
    return re.findall(r'class="cell (\w+)" (?:href="[^"]*" )?title="([^":]*)', response.text)


def test_who_may_see_it(client, admin_user, django_user_model):
    other = "/other/django_snowflake/pool/"
    assert "/admin/login/" in client.get(URL).url
    for user, seen in [
        (django_user_model.objects.create(username="staff", is_staff=True), []),
        (django_user_model.objects.create(username="ops", is_staff=True), [other]),
        (admin_user, [URL, other]),
    ]:
        client.force_login(user)
        for url in (URL, other):
            assert client.get(url).status_code == (200 if url in seen else 403)
            assert (url in client.get(url[:7]).text) == (url in seen)
    assert client.post(URL).status_code == 405


def test_states_and_holders(admin_client, settings):
    assert "No worker ID is in use" in text(admin_client.get(URL))
    settings.USE_THOUSAND_SEPARATOR = True
    store(
        lambda now: [
            LeaseRow(1, now + 60_000, "a", "<b>web</b>", 12345, 1656432460105),
            LeaseRow(2, now, RESERVED, note="<script>alert(1)</script>"),
            LeaseRow(3, now + 60_000, NOBODY),
            LeaseRow(1022, 1656432520105, "b"),
            LeaseRow(5, now - 1, NOBODY, "gone"),
        ]
    )
    page = admin_client.get(URL)
    assert len(cells(page)) == 1023
    assert [cell for cell in cells(page) if cell[0] != "free"] == [
        ("active", "1"),
        ("reserved", "2"),
        ("draining", "3"),
        ("expired", "1022"),
    ]
    for expected in (
        "years left, until 2080-07-10",
        "active 1 reserved 1 shared 0 draining 1 expired 1 free 1019",
        "1 active &lt;b&gt;web&lt;/b&gt; 12345 2022-06-28 16:07:40",
        "2 reserved - - - - &lt;script&gt;alert(1)&lt;/script&gt;",
        "1022 expired - - - 2022-06-28 16:08:40",
    ):
        assert expected in text(page)
    assert "gone" not in text(page)


def test_the_largest_pool(admin_client, settings):
    settings.SNOWFLAKE = settings.SNOWFLAKE | {"LAYOUT": "sonyflake"}
    store(lambda now: [LeaseRow(n, now + 60_000, "a", f"host-{n}") for n in range(65_534, 0, -400)])
    page = admin_client.get(URL)
    assert (len(cells(page)), cells(page)[-1]) == (1024, ("active", "65472&ndash;65534"))
    assert (text(page).count("host-"), "host-65534" in text(page)) == (100, False)
    assert "host-65534" in text(admin_client.get(URL, {"p": 2}))
    part = admin_client.get(URL, {"first": 65472, "last": 65534})
    assert [state for state, _ in cells(part)] == ["free"] * 62 + ["active"]
    assert text(part).count("host-") == 1
    for query in ({"first": 9, "last": 1}, {"first": "x", "p": "y"}, {"first": -9, "last": 9**99}):
        assert "Holders" in text(admin_client.get(URL, query))


def test_decoding(admin_client, settings):
    settings.TIME_ZONE = "Asia/Seoul"
    settings.SNOWFLAKE = settings.SNOWFLAKE | {"LEASE_POOL": "0-3"}
    decoded = f"ID {ID} created 2022-06-29 01:07:40.105 KST worker 378 sequence 0"
    for typed, expected in [
        (f' "{ID:,}" ', decoded),
        (to_base32(ID), decoded),
        (Story.public_id.encode(ID), decoded),
        (f'"#{Story.public_id.encode(ID)}",', decoded),
        (f"https://example.test/some/long/path/to/stories/{Story.public_id.encode(ID)}/", decoded),
        ("1.54182E+18", "probably rounded"),
        ("42", "holds no time"),
        ('"><script>', "made of the digits"),
        ("zzz_" + "0" * 26, "not a valid ID here"),
    ]:
        page = admin_client.get(URL, {"id": typed})
        assert expected in text(page)
        assert '"><script>' not in page.text


def test_it_says_when_the_leases_cannot_be_read(admin_client, leases, settings):
    store(lambda now: [])
    settings.SNOWFLAKE = settings.SNOWFLAKE | {"LAYOUT": Layout(epoch=1288834974000)}
    assert "cannot be read. The lease table" in text(admin_client.get(URL))
    address = {"HOST": "127.0.0.1", "PORT": free_port(), "NAME": "down"}
    leases.update(address, ENGINE="django.db.backends.postgresql")
    page = text(admin_client.get(URL, {"id": ID}))
    assert "The leases cannot be read. The database &#x27;leases&#x27; failed" in page
    assert "worker 378" in page


def test_it_says_when_the_pool_is_crowded(admin_client, settings):
    settings.SNOWFLAKE = settings.SNOWFLAKE | {"LEASE_POOL": "0-7"}
    store(lambda now: [LeaseRow(n, now + 60_000, "holder") for n in range(6)])
    assert "crowded" not in text(admin_client.get(URL))
    store(lambda now: [LeaseRow(6, now + 60_000, "holder")])
    assert "The pool is crowded: all 7 worker IDs" in text(admin_client.get(URL))
