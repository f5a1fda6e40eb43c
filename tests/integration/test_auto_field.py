"""SnowflakeAutoField behaves as BigAutoField does, in all but the value."""

import json
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from asgiref.sync import async_to_sync
from django.core.management import call_command
from django.db import IntegrityError, connection, models, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.forms import inlineformset_factory, modelform_factory
from django.test.utils import CaptureQueriesContext
from django_filters.filterset import filterset_factory

from django_snowflake import InvalidId, decode
from django_snowflake.adapters.import_export import SnowflakeResource
from django_snowflake.fields import SnowflakeAutoField
from django_snowflake.models import assign_ids
from django_snowflake.rest_framework import SnowflakeModelSerializer
from django_snowflake.rest_framework.openapi import SnowflakeAutoSchema
from tests.autoapp.models import Article, Draft, Label, Page, Remark, Review
from tests.support.orm import statements, upsert
from tests.support.router import Router
from tests.testapp.models import Bookmark, Invoice, Line, Poll, Post

ID = 1541815603606036480


@pytest.fixture
def draw_stored_id(database, monkeypatch):
    """The generator gives an ID that a row has, as after a counter took it."""
    stored = Label.objects.create(name="stored")
    monkeypatch.setattr(SnowflakeAutoField, "issue", lambda field, count: [stored.id] * count)


@pytest.mark.parametrize(("model", "tables"), [(Article, 1), (Draft, 1), (Review, 2)])
def test_pk_is_none_until_one_insert(database, model, tables):
    instance = model()
    assert (instance.pk, instance.decoded_id) == (None, None)
    with CaptureQueriesContext(database) as queries:
        instance.save()
    assert statements(queries) == ["INSERT"] * tables
    assert type(instance.pk) is int
    assert instance.pk == instance.id == model.objects.get().pk
    assert instance.decoded_id == decode(instance.pk)
    assert datetime.now(UTC) - instance.decoded_id.created_at < timedelta(minutes=1)


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
@pytest.mark.django_db(databases="__all__")
def test_a_key_that_a_trigger_replaces_is_read_back(database):
    with database.cursor() as cursor:
        cursor.execute(
            "CREATE FUNCTION own_key() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN NEW.id := NEW.uses; RETURN NEW; END';"
            "CREATE TRIGGER own_key BEFORE INSERT ON autoapp_label "
            "FOR EACH ROW EXECUTE FUNCTION own_key()"
        )
    assert Label.objects.create(uses=1).pk == 1
    labels = Label.objects.bulk_create(Label(name=str(n), uses=n) for n in (2, 3))
    assert [label.pk for label in labels] == [2, 3]


def test_pk_is_none_again_after_a_failed_insert(database):
    Label.objects.create(name="taken")
    labels = [Label(name="free"), Label(name="taken")]
    for attempt in (labels[1].save, lambda: Label.objects.bulk_create(labels, batch_size=1)):
        with pytest.raises(IntegrityError), transaction.atomic(database.alias):
            attempt()
        assert [(label.pk, label._state.adding) for label in labels] == [(None, True)] * 2
    assert vars(labels[1]).keys() == vars(Label()).keys()


def test_a_given_key_updates_and_a_cleared_one_clones(database):
    article = Article.objects.create(title="a")
    Article(pk=article.pk, title="b").save()
    assert Article.objects.get().title == "b"
    first, article.pk = article.pk, None
    article.save()
    assert list(Article.objects.order_by("pk").values_list()) == [(first, "b"), (article.pk, "a")]
    with pytest.raises(ValueError, match="no primary key"):
        Article().save(force_update=True)


@pytest.mark.django_db
def test_where_the_database_returns_nothing_from_an_insert(monkeypatch):
    for feature in ("can_return_columns_from_insert", "can_return_rows_from_bulk_insert"):
        monkeypatch.setattr(type(connection.features), feature, False)
        monkeypatch.delitem(vars(connection.features), feature, raising=False)
    assert Article.objects.create().pk == Article.objects.get().pk > ID


def test_bulk_create(database):
    with CaptureQueriesContext(database) as queries:
        articles = Article.objects.bulk_create(Article(title=str(n)) for n in range(5))
    assert statements(queries) == ["INSERT"]
    stored = list(Article.objects.filter(pk__gt=ID).order_by("pk"))
    assert [article.title for article in stored] == list("01234")
    if database.features.can_return_rows_from_bulk_insert:  # As with BigAutoField.
        assert stored == articles


@pytest.mark.parametrize("prepare", [list, assign_ids])
def test_bulk_create_with_conflicts(database, prepare):
    old = Label.objects.create(name="old")
    labels = prepare([Label(name="new", uses=1), Label(name="old", uses=2)])
    upsert(Label.objects, labels, "name", "uses")
    ids = [Label.objects.get(name="new", uses=1).id, Label.objects.get(id=old.id, uses=2).id]
    told = prepare is assign_ids or database.features.can_return_rows_from_bulk_insert
    assert [label.id for label in labels] == (ids if told else [None, None])
    (skipped,) = Label.objects.bulk_create(prepare([Label(name="old")]), ignore_conflicts=True)
    assert (skipped.pk, Label.objects.count()) == (None, 2)


@pytest.mark.parametrize("prepare", [list, assign_ids])
@pytest.mark.parametrize("write", ["save", "bulk_create", "upsert"])
@pytest.mark.usefixtures("draw_stored_id")
def test_a_drawn_id_never_overwrites_a_row(database, prepare, write):
    labels = prepare([Label(name="new")])
    attempt = {
        "save": labels[0].save,
        "bulk_create": lambda: Label.objects.bulk_create(labels),
        "upsert": lambda: upsert(Label.objects, labels, "pk", "name"),
    }[write]
    with pytest.raises(IntegrityError), transaction.atomic(database.alias):
        attempt()
    assert Label.objects.get().name == "stored"


def test_bulk_create_never_turns_to_a_replica(database, monkeypatch):
    labels = assign_ids([Label(name="new")])
    with monkeypatch.context() as patch:
        patch.setattr(Router, "db_for_read", lambda *args, **hints: "no such replica")
        Label.objects.bulk_create(labels, ignore_conflicts=True)
    assert Label.objects.get().pk == labels[0].pk


def test_an_upsert_by_key_takes_old_and_new_rows_together(database):
    old = Label.objects.create(name="old")
    labels = [Label(pk=old.pk, name="renamed"), Label(name="new")]
    upsert(Label.objects, labels, "pk", "name")
    assert list(Label.objects.order_by("id").values_list("name", flat=True)) == ["renamed", "new"]


def test_assign_ids_wires_a_graph_with_no_query(database):
    with CaptureQueriesContext(database) as queries:
        articles = assign_ids(Article(title=str(n)) for n in range(3))
        remarks = [Remark(article_id=article.pk, text=article.title) for article in articles]
        articles[0].full_clean()
        assert not queries
        Article.objects.bulk_create(articles[1:])
        articles[0].save()
        Remark.objects.bulk_create(remarks)
    assert statements(queries) == ["INSERT"] * 3
    assert all(remark.text == remark.article.title for remark in Remark.objects.all())
    articles[0].save()
    assert Article.objects.count() == 3


@pytest.mark.parametrize("model", [Review, Poll])
def test_assign_ids_reaches_a_childs_key(database, model):
    (child,) = assign_ids([model()])
    first = child.pk
    with CaptureQueriesContext(database) as queries:
        child.save()
    assert statements(queries) == ["INSERT"] * 2
    child.pk = None
    assign_ids([child])[0].save()
    assert list(model.objects.order_by("pk").values_list("id", flat=True)) == [first, child.pk]


def test_assign_ids_keeps_keys_and_refuses_what_has_none_to_draw():
    given, early, line, ticket = Article(pk=5), Post(), Line(tenant=1, id=None), Invoice(id=None)
    before = early.pk
    assign_ids([given, early, line, ticket])
    assert (given.pk, early.pk, line.id > before, ticket.id > 0) == (5, before, True, True)
    untouched = Article()
    for wrong, cause in [(Bookmark(), "testapp.Bookmark issues no IDs"), (7, "not int")]:
        with pytest.raises(TypeError, match=cause):
            assign_ids([untouched, wrong])
    assert untouched.pk is None


@pytest.mark.django_db
def test_forms_and_formsets():
    form = modelform_factory(Article, fields=["id", "title"])({"title": "a"})
    assert list(form.fields) == ["title"]
    data = {"remarks-TOTAL_FORMS": 1, "remarks-INITIAL_FORMS": 0, "remarks-0-text": "b"}
    formset = inlineformset_factory(Article, Remark, fields=["text"])(data, instance=form.instance)
    assert formset.is_valid()
    article = form.save()
    formset.save()
    assert article.remarks.get().pk > article.pk > ID


def test_fixtures(database, tmp_path):
    rows = [{"pk": 3, "fields": {"title": "given"}}, {"fields": {"title": "drawn"}}]
    path = tmp_path / "rows.json"
    path.write_text(json.dumps([{"model": "autoapp.article", **row} for row in rows]))
    call_command("loaddata", path, database=database.alias, verbosity=0)
    ids = dict(Article.objects.values_list("title", "id"))
    assert (ids["given"], ids["drawn"] > ID) == (3, True)
    assert Article.objects.get(pk=3).decoded_id is None  # A counter's key holds no time.


@pytest.mark.django_db
def test_the_async_methods():
    async def write():
        saved = Article()
        await saved.asave()
        created = await Article.objects.acreate()
        return [saved, created, *await Article.objects.abulk_create([Article()])]

    assert async_to_sync(write)() == list(Article.objects.filter(pk__gt=ID).order_by("pk"))


def test_a_rounded_id_matches_nothing_and_is_not_saved(database):
    for id_ in (1, ID):
        Article.objects.create(pk=id_)
    assert Article.objects.get(pk=1.0).pk == 1
    assert not Article.objects.filter(pk=float(ID + 1))
    assert not Article.objects.filter(pk__in=[float(ID + 1), 2**64])
    rounded = Article(pk=float(ID + 1), title="a")
    rounded.clean_fields()
    with pytest.raises(InvalidId), transaction.atomic(database.alias):
        rounded.save()


def test_migrations_see_a_big_auto_field():
    assert Article._meta.pk.deconstruct()[1] == "django.db.models.BigAutoField"
    assert type(Article.labels.through._meta.pk) is models.BigAutoField
    assert not isinstance(MigrationRecorder.Migration._meta.pk, SnowflakeAutoField)


def test_time_lookups(database):
    with time_machine.travel(datetime(2020, 2, 2, tzinfo=UTC)):
        old = Review.objects.create()
    Remark.objects.create(article=Review.objects.create())
    assert Review.objects.get(pk__created_at__year=2020) == old
    assert not Remark.objects.filter(article__id__created_at__year=2020)


@pytest.mark.django_db
def test_drf_openapi_django_filter_and_import_export():
    class Serializer(SnowflakeModelSerializer):
        class Meta:
            model, fields = Remark, ["id", "article"]

    class Resource(SnowflakeResource):
        class Meta:
            model, fields = Remark, ["id", "article"]

    serializer = Serializer(data={"id": "1", "article": str(Article.objects.create(pk=ID + 1).pk)})
    assert serializer.is_valid()
    remark = serializer.save()
    assert serializer.data == {"id": str(remark.pk), "article": str(ID + 1)}
    assert Resource().export()[0] == (str(remark.pk), str(ID + 1))
    assert SnowflakeAutoSchema()._map_model_field(Remark._meta.pk, None)["type"] == "string"
    filters = filterset_factory(Article, fields=["id"])
    assert filters({"id": str(ID + 1)}).qs.count() == 1
    assert "rounded" in str(filters({"id": "1.5e18"}).errors)


def test_the_admin(admin_client, settings):
    settings.USE_THOUSAND_SEPARATOR = True
    form = {"title": "a", "remarks-TOTAL_FORMS": 1, "remarks-INITIAL_FORMS": 0}
    admin_client.post("/admin/autoapp/article/add/", form | {"remarks-0-text": "b"})
    article = Remark.objects.get().article
    listed = admin_client.get("/admin/autoapp/article/", {"q": f"{article.pk:,}"})
    assert list(listed.context["cl"].result_list) == [article]
    assert f", {article.decoded_id.created_at.year}, " in listed.text
    page = admin_client.get(f"/admin/autoapp/article/{article.pk}/change/").text
    assert f'<div class="readonly">{article.pk}</div>' in page


def test_field_tracker_lists_the_fields_of_a_new_object_as_changed():
    assert "title" in Page(title="a").tracker.changed()


def test_simple_history_reverts_a_row(database):
    page = Page.objects.create(title="first")
    page.title = "second"
    page.save()
    page.history.earliest().instance.save()
    assert list(Page.objects.values_list()) == [(page.pk, "first")]


def test_one_instance_three_times_is_three_rows(database):
    Article.objects.bulk_create([Article()] * 3, ignore_conflicts=True)
    assert Article.objects.count() == 3


def test_a_key_of_0_is_stored_or_refused(database):
    if database.features.allows_auto_pk_0:
        assert Article.objects.create(pk=0).pk == Article.objects.get().pk == 0
    else:
        with (
            pytest.raises(ValueError, match="does not accept 0"),
            transaction.atomic(database.alias),
        ):
            Article.objects.create(pk=0)


def test_a_batch_has_room_for_the_key(db):
    connection.ensure_connection()
    driver, limit = connection.connection, sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER
    before = driver.setlimit(limit, 999)
    try:
        Label.objects.bulk_create(Label(name=str(number)) for number in range(1000))
    finally:
        driver.setlimit(limit, before)
    assert Label.objects.count() == 1000


def test_a_raw_save_that_fails_leaves_no_key(database):
    Label.objects.create(name="taken")
    label = Label(name="taken")
    with pytest.raises(IntegrityError), transaction.atomic(database.alias):
        label.save_base(raw=True)
    assert label.pk is None


def test_a_clone_that_is_assigned_an_id_is_one_insert(database):
    label = Label.objects.create(name="a")
    label.pk, label.name = None, "b"
    with CaptureQueriesContext(database) as queries:
        assign_ids([label])[0].save()
    assert [query["sql"].split()[0] for query in queries] == ["INSERT"]


def test_other_packages_find_it_by_class_and_by_name_as_a_big_auto_field():
    field = Article._meta.pk
    assert {models.BigAutoField: "found"}[type(field)] == "found"
    assert type(field).__name__ == field.get_internal_type() == "BigAutoField"
    assert not isinstance(models.BigAutoField(), SnowflakeAutoField)
    for ours, djangos in ((field, models.BigAutoField()), (type(field), models.BigAutoField)):
        assert ("created_at" in ours.get_lookups(), "created_at" in djangos.get_lookups()) == (
            True,
            False,
        )
