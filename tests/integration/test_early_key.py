"""Where Django counts on a new instance's key being None, and a SnowflakeField's never is."""

import numpy as np
import pytest
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.forms import modelform_factory, modelformset_factory
from django.test.utils import CaptureQueriesContext, isolate_apps

from django_snowflake import InvalidId, Layout, decode, next_ids, to_base32
from django_snowflake.models import SnowflakeModel
from tests.support.orm import statements, upsert
from tests.testapp.models import (
    Account,
    Author,
    Kiosk,
    Line,
    Order,
    Place,
    Poll,
    Post,
    Quiz,
    Seller,
    Venue,
)

ID = 1541815603606036480


def test_a_composite_key_is_one_insert_and_overwrites_nothing(database):
    line = Line(tenant=1, total=1)
    with CaptureQueriesContext(database) as queries:
        line.full_clean()
        line.save()
        stored, line.id = line.id, None
        line.save()
    assert statements(queries) == ["INSERT"] * 2
    with pytest.raises(IntegrityError), transaction.atomic(database.alias):
        Line(tenant=1, id=stored, total=9).save()
    assert dict(Line.objects.values_list("id", "total")) == {stored: 1, line.id: 1}
    Line(tenant=1, id=stored, total=9).save(force_update=True)
    line.total = 2
    line.save()
    assert dict(Line.objects.values_list("id", "total")) == {stored: 9, line.id: 2}


@pytest.mark.parametrize(
    "manager", [lambda: Account.objects, lambda: Author.objects.create().accounts]
)
def test_conflicts_through_any_manager(database, manager):
    old = Account.objects.create(name="old")
    (updated,) = upsert(manager(), [Account(name="old", uses=2)], "name", "uses")
    assert (updated.id, updated.code) == (old.id, old.code)
    (skipped,) = manager().bulk_create([Account(name="old")], ignore_conflicts=True)
    assert skipped.id is None


@pytest.mark.parametrize(
    "add_seller",
    [
        lambda account, **values: Seller.objects.create(account_ptr=account, **values),
        lambda account, **values: Seller(account_ptr_id=account.id, **values).save(),
        lambda account, **values: Seller.objects.update_or_create(values, account_ptr=account),
    ],
)
def test_a_stored_parent_gains_a_child_and_keeps_what_the_child_was_not_given(database, add_seller):
    account = Account.objects.create(name="kept", uses=5, options={"a": 1})
    (before,) = Account.objects.values()
    add_seller(account, shop="new", uses=0)
    assert list(Account.objects.values()) == [before | {"uses": 0}]
    assert list(Seller.objects.values_list("pk", "shop")) == [(account.pk, "new")]


def test_a_stored_row_gains_a_grandchild(database):
    post, poll = Post.objects.create(title="post"), Poll.objects.create(title="poll", question="?")
    Quiz.objects.create(post_ptr_id=post.pk)
    Quiz.objects.create(poll_ptr=poll)
    assert list(Quiz.objects.order_by("pk").values_list("pk", "title", "question")) == [
        (post.pk, "post", ""),
        (poll.pk, "poll", "?"),
    ]


@pytest.mark.parametrize("name", ["pk", "id", "account_ptr_id"])
def test_a_new_child_overwrites_no_child_unless_told_to(database, name):
    stored = Seller.objects.create(name="old", shop="old")
    twin = {name: stored.pk, "name": "new", "shop": "new"}
    with pytest.raises(IntegrityError), transaction.atomic(database.alias):
        Seller(**twin).save()
    assert Seller.objects.values_list("name", "shop").get() == ("old", "old")
    Seller(**twin).save(force_update=True)
    assert Seller.objects.values_list("name", "shop").get() == ("new", "new")


def test_a_child_that_is_given_a_stored_key_as_its_own_is_a_duplicate(database):
    post = Post.objects.create(title="kept")
    with pytest.raises(IntegrityError), transaction.atomic(database.alias):
        Poll(pk=post.pk, title="new").save()
    assert Post.objects.get().title == "kept"


def test_validation_looks_only_for_an_id_that_was_given(database):
    post = Post.objects.create()
    with CaptureQueriesContext(database) as queries:
        for new in (Post(title="a"), Poll(title="a", question="?"), Order()):
            new.full_clean()
    assert not queries
    reassigned = Post(title="a")
    reassigned.id = post.id
    for twin in (Post(id=post.id, title="a"), reassigned):
        with pytest.raises(ValidationError, match="already exists"):
            twin.full_clean()


def test_a_row_that_was_loaded_before_its_column_was_filled_keeps_the_value(database):
    Account.objects.create(name="a", code=None)
    stale = Account.objects.get()
    Account.objects.update(code=ID)
    stale.save()
    fresh = Account.objects.get()
    assert fresh.code == ID
    fresh.code = None
    fresh.save()
    assert Account.objects.get().code is None


def test_any_kind_of_integer_is_an_id_but_a_bool_is_not(database):
    id_ = np.int64(ID)
    assert (decode(id_), to_base32(id_)) == (decode(ID), to_base32(ID))
    assert type(Layout().compose(np.int64(1700000000000), worker_id=np.int32(1000))) is int
    assert len(next_ids(np.uint8(3))) == 3
    post = Post(id=id_, title="a")
    post.full_clean()
    post.save()
    assert type(post.id) is int
    assert Post.objects.get(pk=id_) == post
    for value in (True, np.True_, np.float64(ID)):
        with pytest.raises(InvalidId):
            decode(value)


def test_an_upsert_gives_a_second_id_its_rows_value(database):
    old = Order.objects.create(id=1)
    orders = upsert(Order.objects, [Order(id=1), Order(id=2)], "pk", "note")
    assert orders[0].public_id == old.public_id
    assert [order.public_id for order in orders] == [
        o.public_id for o in Order.objects.order_by("id")
    ]


def test_a_childs_own_save_base_may_choose_its_parent(database):
    place = Place.objects.create(city="Seoul")
    Kiosk.objects.create(near="Seoul", city="Busan")
    assert list(Kiosk.objects.values_list("pk", "city")) == [(place.pk, "Busan")]
    assert Place.objects.count() == 1


def test_a_second_parent_gains_a_child_too(database):
    place = Place.objects.create(city="kept")
    Venue.objects.create(place_ptr=place, name="new")
    assert list(Venue.objects.values_list("place_id", "city")) == [(place.pk, "kept")]
    assert Place.objects.count() == 1


def test_a_parents_value_can_be_changed_in_place(database):
    account = Account.objects.create(name="a", options={"stored": 1})
    seller = Seller(account_ptr=account)
    seller.options["given"] = 2
    seller.save()
    assert Account.objects.get().options == {"stored": 1, "given": 2}


def test_a_child_writes_a_value_that_equals_the_default(database):
    account = Account.objects.create(name="kept", uses=5, owner=Author.objects.create())
    seller = Seller(account_ptr=account, code=None)
    seller.uses, seller.owner = 0, None
    seller.save()
    stored = Account.objects.values_list("name", "uses", "owner", "code", "token").get()
    assert stored == ("kept", 0, None, None, account.token)


def test_a_form_for_a_child_shows_the_stored_values_and_writes_its_own(database):
    account = Account.objects.create(name="kept", uses=5)
    form_class = modelform_factory(Seller, fields=["uses", "shop"])
    form = form_class({"uses": "0", "shop": "new"}, instance=Seller(account_ptr=account))
    assert (form.initial["uses"], form.changed_data) == (5, ["uses", "shop"])
    form.save()
    assert Seller.objects.values_list("name", "uses", "shop").get() == ("kept", 0, "new")


def test_a_child_reads_its_parent_in_one_query_and_not_before(database):
    account = Account.objects.create(name="old", uses=5)
    with CaptureQueriesContext(database) as queries:
        seller = Seller(account_ptr=account)
        assert (len(queries), seller.pk, seller.id) == (0, account.pk, account.pk)
        Account.objects.update(name="new")
        assert (seller.name, seller.uses, seller.owner) == ("new", 5, None)
    assert statements(queries) == ["UPDATE", "SELECT"]
    with pytest.raises(Seller.DoesNotExist):
        seller.refresh_from_db()


def test_a_link_that_is_assigned_later_writes_all_that_the_child_holds(database):
    account = Account.objects.create(name="old", uses=5)
    seller = Seller(name="new")
    seller.account_ptr = account
    seller.save()
    assert Account.objects.values_list("pk", "name", "uses").get() == (account.pk, "new", 0)


def test_a_link_to_no_row_makes_the_parent_from_the_defaults(database):
    seller = Seller.objects.create(account_ptr_id=ID, name="new")
    assert Account.objects.values_list("pk", "uses", "code").get() == (ID, 0, seller.code)
    assert seller.code > ID


@pytest.mark.parametrize("model", [Poll, Quiz, Venue])
def test_a_child_that_is_saved_after_its_deletion_finds_the_parents_that_were_kept(database, model):
    def rows():
        return [list(each.objects.values_list("pk")) for each in (model, *model._meta.all_parents)]

    child = model.objects.create()
    before = rows()
    child.delete(keep_parents=True)
    child.save()
    assert rows() == before


def test_a_clone_after_that_gets_parents_of_its_own(database):
    poll = Poll.objects.create()
    poll.delete(keep_parents=True)
    poll.save()
    poll.pk = None
    poll.save()
    assert Post.objects.count() == Poll.objects.count() == 2


def test_a_formset_inserts_nothing_for_a_row_that_has_left_its_queryset(database):
    post = Post.objects.create(title="hidden")
    formset_class = modelformset_factory(Post, fields=["title"], edit_only=True)
    data = {
        "form-TOTAL_FORMS": 1,
        "form-INITIAL_FORMS": 1,
        "form-0-id": post.pk,
        "form-0-title": "a",
    }
    formset = formset_class(data, queryset=Post.objects.exclude(title="hidden"))
    if formset.is_valid():
        formset.save()
    assert list(Post.objects.values_list("title")) == [("hidden",)]


def test_a_foreign_key_to_an_unsaved_object_fails_only_when_it_is_checked(database):
    with transaction.atomic(database.alias):
        if database.features.can_defer_constraint_checks:
            Post.objects.create(author=Author())
            fails = database.check_constraints
        else:
            fails = Post(author=Author()).save
        with pytest.raises(IntegrityError):
            fails()
        transaction.set_rollback(True, database.alias)


def test_a_child_whose_link_is_changed_takes_nothing_from_the_first_parent(database):
    first, second = (Post.objects.create(title=title) for title in "ab")
    poll = Poll(post_ptr=first)
    poll.post_ptr_id = second.pk
    poll.save()
    assert list(Post.objects.order_by("pk").values_list("title", "poll")) == [
        ("a", None),
        ("b", second.pk),
    ]


def test_a_child_reads_a_parent_that_is_not_saved_yet(database):
    post = Post(title="kept")
    poll = Poll(post_ptr=post)
    assert poll.title == "kept"
    post.save()
    poll.save()
    assert Post.objects.get().title == "kept"


def test_a_copy_of_a_row_with_deferred_fields_gets_no_defaults_for_them(database):
    Poll.objects.create(title="kept")
    poll = Poll.objects.defer("title").get()
    poll.pk = poll.id = None
    poll._state.adding = True
    with pytest.raises((Poll.DoesNotExist, AttributeError)), transaction.atomic(database.alias):
        poll.save()


@isolate_apps("tests.testapp")
def test_a_parents_own_refresh_from_db_gets_its_arguments_as_they_were_given():
    class Parent(SnowflakeModel):
        def refresh_from_db(self, **kwargs):
            seen.append(kwargs)

        class Meta:
            app_label = "testapp"

    class Child(Parent):
        class Meta:
            app_label = "testapp"

    seen = []
    Child().refresh_from_db(fields=["id"])
    assert seen == [{"fields": ["id"]}]
