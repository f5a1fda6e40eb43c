import copy
import pickle
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError
from django.db import IntegrityError, models, transaction
from django.forms import inlineformset_factory
from django.test.utils import CaptureQueriesContext

from django_snowflake import InvalidId, Layout, status
from django_snowflake.fields import SnowflakeField
from tests.conftest import on
from tests.support.remote import app
from tests.testapp.models import Comment, Line, Order, Poll, Post, Quiz, Tag

ID = 1541815603606036480


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"primary_key": False, "unique": True},
        {"editable": True, "blank": False},
        {"auto": False, "layout": "discord", "editable": False},
        {"auto": False, "layout": Layout(tick_ms=2), "primary_key": False, "default": 0},
    ],
)
def test_deconstruct_round_trips(options):
    _, path, _, kwargs = SnowflakeField(**options).clone().deconstruct()
    assert path == "django_snowflake.fields.SnowflakeField"
    assert kwargs == {"primary_key": True} | options


@pytest.mark.parametrize(
    ("options", "cure"), [({"default": 1}, "Remove `default`"), ({"layout": "tsid"}, "auto=False")]
)
def test_options_that_contradict_issuing(options, cure):
    with pytest.raises(TypeError, match=cure):
        SnowflakeField(**options)


@pytest.mark.parametrize("model", [Poll, Quiz])
@pytest.mark.parametrize("name", ["pk", "id", "post_ptr_id"])
def test_a_child_keeps_the_key_that_it_is_given(database, model, name):
    child = model.objects.create(**{name: 123})
    assert (child.pk, child.id, Post.objects.get().pk, model.objects.get().pk) == (123,) * 4


def test_a_new_child_has_its_id_before_its_pk(database):
    child = Poll()
    id_ = child.id
    assert child.pk is None
    child.save()
    assert child.pk == id_


@pytest.mark.parametrize("model", [Post, Quiz])
@pytest.mark.parametrize("how", ["clone", "delete"])
def test_cloning_and_saving_after_delete_only_insert(database, model, how):
    instance = model.objects.create()
    first = instance.id
    if how == "clone":
        instance.pk = None
    else:
        instance.delete()
    with CaptureQueriesContext(database) as queries:
        instance.save()
    assert {query["sql"].split()[0] for query in queries} == {"INSERT"}
    assert instance.pk == instance.id > first
    assert model.objects.count() == Post.objects.count() == (2 if how == "clone" else 1)


def test_bulk_create_with_update_conflicts(database):
    old = Tag.objects.create(name="old")
    tags = [Tag(name="new", uses=1), Tag(name="old", uses=2)]
    target = ["name"] if database.features.supports_update_conflicts_with_target else None
    Tag.objects.bulk_create(
        tags, update_conflicts=True, update_fields=["uses"], unique_fields=target
    )
    assert tags[1].id == old.id
    assert dict(Tag.objects.values_list("id", "uses")) == {tags[0].id: 1, old.id: 2}


def test_bulk_create_with_ignore_conflicts(database):
    Tag.objects.create(name="old")
    new, old = Tag.objects.bulk_create([Tag(name="new"), Tag(name="old")], ignore_conflicts=True)
    assert (new.id, old.id) == (Tag.objects.get(name="new").id, None)
    assert (new._state.adding, old._state.adding) == (False, True)


def test_copies_keep_the_id():
    post = Post()
    for twin in (copy.copy(post), copy.deepcopy(post), pickle.loads(pickle.dumps(post))):
        assert twin.id == post.id


@pytest.mark.parametrize(
    "how", [copy.copy, copy.deepcopy, lambda post: pickle.loads(pickle.dumps(post))]
)
def test_copies_keep_the_first_id_of_a_process_across_threads(site, how):

    def scenario():
        from concurrent.futures import ThreadPoolExecutor

        post = app.Post()
        assert status().mode == "idle"
        with ThreadPoolExecutor(8) as pool:
            ids = list(pool.map(lambda _: how(post).id, range(8)))
        return [*ids, post.id]

    ids = site.process()(scenario)
    assert ids == [int(ids[0])] * 9


@pytest.mark.parametrize("huge", [2**63, -(2**63) - 1, 10**400])
def test_a_value_out_of_range_matches_nothing_else(database, huge):
    if huge == 10**400 and database.vendor == "mysql":
        huge = 10**60  # MariaDB's parser has a limit of its own.
    Post.objects.create(id=2**63 - 1)
    Post.objects.create(id=ID + 1)
    Comment.objects.create(post=Post.objects.create(id=ID))
    assert not Post.objects.filter(pk=huge)
    assert [post.id for post in Post.objects.filter(pk__in=[huge, ID])] == [ID]
    assert not Post.objects.filter(pk__range=(huge, huge))
    assert Post.objects.filter(pk__range=(-abs(huge), abs(huge))).count() == 3
    assert not Comment.objects.filter(post=huge)
    assert not Comment.objects.filter(post__in=[huge])
    assert Comment.objects.filter(post__lt=huge).exists() == (huge > 0)


@pytest.mark.parametrize("value", [float(ID), 1.0, 1.9, True, Decimal(ID) + Decimal("0.5")])
def test_a_float_never_matches_a_row_and_is_never_saved(database, value):
    for id_ in (1, ID):
        Comment.objects.create(post=Post.objects.create(id=id_))
    for lookup in ("exact", "gte", "gt", "lte", "lt"):
        assert not Post.objects.filter(**{f"pk__{lookup}": value})
    assert not Post.objects.filter(pk__in=[value])
    assert not Comment.objects.filter(post=value)
    assert Post.objects.get(pk=Decimal(ID)) == Post.objects.get(pk=str(ID))
    with pytest.raises(InvalidId), transaction.atomic(database.alias):
        Comment.objects.create(post_id=value)
    with pytest.raises(ValidationError):
        Order(public_id=value).clean_fields()


@pytest.mark.django_db
def test_an_inline_formset_gives_an_unsaved_parent_a_new_id():
    post = Post()
    before = post.id
    data = {"comments-TOTAL_FORMS": 1, "comments-INITIAL_FORMS": 0, "comments-0-text": "a"}
    formset = inlineformset_factory(Post, Comment, fields=["text"])(data, instance=post)
    assert formset.is_valid()
    post.save()
    formset.save()
    assert Comment.objects.get().post_id == post.id != before


def test_expressions_and_bulk_update(database):
    orders = Order.objects.bulk_create([Order(id=n, public_id=ID + 2 * n) for n in (1, 2)])
    Order.objects.update(public_id=models.F("public_id") + 1)
    orders[0].public_id = ID
    Order.objects.bulk_update(orders[:1], ["public_id"])
    assert dict(Order.objects.values_list("id", "public_id")) == {1: ID, 2: ID + 5}


def test_an_upsert_overwrites_no_row_that_holds_a_drawn_id(database):
    with_target = database.features.supports_update_conflicts_with_target
    for new, twin, by, column in [
        (tag := Tag(name="new", uses=2), Tag(id=tag.id, name="old"), ["id"], "uses"),
        (line := Line(tenant=1, total=2), Line(tenant=1, id=line.id), ["tenant", "id"], "total"),
    ]:
        twin.save()
        rows = type(new).objects
        options = {"update_fields": [column], "unique_fields": by if with_target else None}
        with pytest.raises(IntegrityError), transaction.atomic(database.alias):
            rows.bulk_create([new], update_conflicts=True, **options)
        assert getattr(rows.get(), column) == 0
        setattr(twin, column, 3)  # A key that was given is there to be updated.
        rows.bulk_create([twin], update_conflicts=True, **options)
        assert getattr(rows.get(), column) == 3


@pytest.mark.slow
@on("postgresql")
def test_skipped_rows_are_looked_for_in_batches(site):
    site.use(site.database | {"OPTIONS": {"server_side_binding": True}})
    site.migrate()

    def scenario():
        posts = [app.Post() for _ in range(70_000)]
        app.Post.objects.bulk_create(posts, batch_size=1000, ignore_conflicts=True)
        return sum(post.pk is not None for post in posts)

    assert site.process()(scenario) == 70_000


@pytest.mark.django_db
def test_the_remainder_that_the_troubleshooting_page_advises_is_exact():
    Post.objects.bulk_create(Post(id=ID + n) for n in range(4))
    remainders = Post.objects.order_by("pk").values_list(models.F("pk") % 4, flat=True)
    assert list(remainders) == [0, 1, 2, 3]
