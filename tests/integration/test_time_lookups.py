import operator
import pickle
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.db.models import Count, F, Max, Q
from django.db.models.functions import Now, TruncDay
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from django_snowflake import Layout, decode
from django_snowflake.core.layout import PRESETS, bits_of
from tests.autoapp.models import Label
from tests.testapp.models import Comment, DiscordMessage, Event, Order, Poll, Post, Quiz

ZONE = ZoneInfo("America/Sao_Paulo")  # Its clocks used to change at midnight.
MOMENTS = [
    datetime.fromisoformat(text)
    for text in (
        "2017-10-15T03:00Z",  # Local midnight is skipped.
        "2018-02-18T02:00Z",  # The last local hour begins again.
        "2018-02-18T03:00Z",
        "2018-01-01T02:00Z",
    )
]
COMPARISONS = {
    "exact": operator.eq,
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
    "range": lambda value, bounds: bounds[0] <= value <= bounds[1],
}
near = st.builds(
    lambda moment, microseconds: moment + timedelta(microseconds=microseconds),
    st.sampled_from(MOMENTS),
    st.sampled_from([-1000, -1, 0, 1, 999, 1000, 10_000]) | st.integers(-30_000, 30_000),
)
times = near | near | st.datetimes(timezones=st.just(UTC))
VALUES = {
    "": (times, lambda moment: moment),
    "__date": (
        near.map(datetime.date) | st.dates() | st.just(date.max),
        lambda t: t.astimezone(ZONE).date(),
    ),
    "__year": (
        st.integers(2016, 2019) | st.integers(-5, 20_000),
        lambda t: t.astimezone(ZONE).year,
    ),
}


@pytest.mark.parametrize("name", ["twitter", "sonyflake"])
@pytest.mark.slow
def test_lookups_agree_with_decode(database, name, request):
    request.getfixturevalue("settings").SNOWFLAKE = {"LAYOUT": name}
    layout = Layout.preset(name)
    ids = {0, 2**63 - 1}
    for moment in MOMENTS:
        for ticks in (-1, 0, 1):
            edge = moment + timedelta(milliseconds=ticks * layout.tick_ms)
            ids |= {layout.min_id(edge), layout.max_id(edge)}
    Post.objects.bulk_create(Post(id=id_) for id_ in ids)

    @settings(max_examples=250, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(list(VALUES)), st.sampled_from(list(COMPARISONS)), st.data())
    def check(part, lookup, data):
        values, of = VALUES[part]
        value = data.draw(st.tuples(values, values) if lookup == "range" else values)
        found = Post.objects.filter(**{f"id__created_at{part}__{lookup}": value})
        expected = {i for i in ids if i and COMPARISONS[lookup](of(decode(i).created_at), value)}
        assert {post.id for post in found} == expected

    with timezone.override(ZONE):
        check()


def test_through_relations_and_inheritance_it_is_the_bare_key(database):
    old, new = (Quiz.objects.create(id=Layout().min_id(moment)) for moment in MOMENTS[:2])
    comments = [Comment.objects.create(post=post) for post in (old, new)]
    order = Order.objects.create(public_id=new.id)
    for model, path, expected in [
        (Post, "pk", new.pk),
        (Poll, "pk", new.pk),
        (Quiz, "pk", new.pk),
        (Quiz, "id", new.pk),
        (Comment, "post__id", comments[1].pk),
        (Comment, "post__pk", comments[1].pk),
        (Order, "public_id", order.pk),
    ]:
        keys = model.objects.values_list("pk", flat=True)
        found = keys.filter(**{f"{path}__created_at__gte": MOMENTS[1]})
        assert list(found) == [expected]
        sql = found.query.get_compiler(database.alias).as_sql()[0]
        assert sql.replace("`", '"').endswith('id" >= %s)')
        assert expected not in keys.exclude(**{f"{path}__created_at__gte": MOMENTS[1]})
    assert Post.objects.filter(comments__id__created_at__year__gt=2020).count() == 2
    assert list(pickle.loads(pickle.dumps(found))) == [order.pk]


@pytest.fixture(params=[True, False], ids=["aware", "naive"])
def stored(request, settings, database):
    """Turns an aware time into what the ORM should return."""
    settings.TIME_ZONE, settings.USE_TZ = ZONE.key, request.param
    return lambda moment: moment if request.param else moment.astimezone(ZONE).replace(tzinfo=None)


def test_selecting_ordering_and_aggregating(stored):
    noon = datetime(2022, 6, 28, 15, tzinfo=UTC)
    moments = [noon, noon + timedelta(hours=11, milliseconds=7), noon + timedelta(days=2)]
    for worker_id, moment in enumerate(moments):
        id_ = Layout().compose(moment, worker_id=1020 + worker_id, sequence=4095)
        Event.objects.create(id=id_, created_at=stored(moment))
    events = Event.objects.order_by("-id__created_at")
    assert list(events.values_list("id__created_at", "id__worker_id")) == [
        (stored(moment), 1020 + n) for n, moment in reversed(list(enumerate(moments)))
    ]
    assert events.aggregate(last=Max("id__created_at")) == {"last": stored(moments[2])}
    days = Event.objects.annotate(day=TruncDay("id__created_at")).values_list("day")
    assert list(days.annotate(Count("id")).order_by("day")) == [
        (stored(datetime(2022, 6, 28, tzinfo=ZONE)), 2),
        (stored(datetime(2022, 6, 30, tzinfo=ZONE)), 1),
    ]
    assert events.filter(id__worker_id=1021).count() == 1
    assert events.filter(id__created_at=stored(moments[1])).count() == 1
    assert events.filter(id__created_at__date="2022-06-28").count() == 2
    assert events.filter(id__created_at__hour=23).count() == 1
    assert events.filter(id__created_at=F("created_at")).count() == 3
    assert events.filter(id__created_at__range=(stored(moments[1]), Now())).count() == 2


def test_ids_of_another_system(database):
    assert DiscordMessage().id is None
    DiscordMessage.objects.create(id=175928847299117063)
    found = DiscordMessage.objects.filter(id__created_at__year=2016)
    assert list(found.values_list("id__created_at", "id__worker_id")) == [
        (datetime(2016, 4, 30, 11, 18, 25, 796000, UTC), 32)
    ]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kolkata"])  # MySQL has no table of these.
def test_naive_times_are_those_of_a_plain_column(database, settings, zone):
    settings.TIME_ZONE, settings.USE_TZ = zone, False
    for text in (
        "2023-03-26T01:00Z",
        "2023-10-29T01:00Z",
        "2023-12-31T23:00Z",
        "2079-07-01T00:00Z",
    ):
        for moment in (datetime.fromisoformat(text) + timedelta(milliseconds=n) for n in (-1, 0)):
            local = moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
            Event.objects.create(id=Layout().min_id(moment), created_at=local)
    for from_id, plain in Event.objects.values_list("id__created_at", "created_at"):
        assert from_id == plain
    assert list(Event.objects.filter(id__created_at__month=1).order_by("id")) == list(
        Event.objects.filter(created_at__month=1).order_by("id")
    )


@pytest.mark.parametrize("layout", PRESETS)
def test_a_key_that_a_counter_gave_has_no_time(database, settings, layout):
    settings.SNOWFLAKE = {"LAYOUT": layout}
    bits = bits_of(PRESETS[layout])
    counted, first = [-1, 1, 50, 2**31 - 1, bits.first_dated_id - 1], bits.first_dated_id
    moment, now = PRESETS[layout].decode(first).created_at, timezone.now()
    for model in (Label, Post):
        names = [{"name": str(key)} if model is Label else {} for key in (*counted, first)]
        model.objects.bulk_create(
            model(id=key, **name) for key, name in zip((*counted, first), names, strict=True)
        )
        rows = model.objects.order_by("id")
        assert [row.decoded_id for row in rows] == [None] * 5 + [decode(first)]
        assert list(rows.values_list("id__created_at", flat=True)) == [None] * 5 + [moment]
        keys = rows.values_list("id", flat=True)
        assert list(keys.filter(id__created_at__isnull=True)) == counted
        long_ago = datetime(1969, 1, 1, tzinfo=UTC)
        for lookup, value in [
            ("lt", now),
            ("lte", now),
            ("lt", Now()),
            ("gt", long_ago),
            ("range", (long_ago, now)),
            ("date", moment.date()),
            ("date__lte", now.date()),
            ("year__lt", 3000),
            ("month__gte", 1),
        ]:
            condition = Q(**{f"id__created_at__{lookup}": value})
            assert list(keys.filter(condition)) == [first], lookup
            assert list(keys.exclude(condition)) == [], lookup
        assert list(keys.exclude(id__created_at__gte=now)) == [first]
        assert list(keys.filter(id__created_at__lt=moment)) == []


def test_a_deleted_row_has_no_decoded_id(database):
    for row in (Post.objects.create(), Label.objects.create()):
        row.delete()
        assert row.decoded_id is None
