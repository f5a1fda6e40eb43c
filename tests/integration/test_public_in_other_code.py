"""Code that knows nothing of public IDs meets a model that has one."""

from importlib import import_module
from io import StringIO
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
from django import forms
from django.contrib import admin
from django.core.exceptions import FieldError
from django.core.management import CommandError, call_command
from django.db import IntegrityError, models
from django.db.models import Count, OuterRef, Subquery, Value
from django.db.models.functions import Cast, Coalesce, Concat, JSONObject
from django.test.utils import isolate_apps
from model_bakery import baker
from ninja import ModelSchema

from django_snowflake import InvalidId
from django_snowflake.fields import SnowflakeField
from django_snowflake.postgres import NextId
from django_snowflake.public import PublicIdField
from tests.publicapp.models import Essay, Jacket, Receipt, Serial, Story, Writer
from tests.testapp.models import Post, Tag

pytestmark = [pytest.mark.django_db, pytest.mark.urls("tests.publicapp.urls")]

KEY = 1541815603606036480
PASTED = [
    "#{}",
    '"{}",',
    "{}.",
    "({})",
    "https://example.test/some/long/path/to/essays/{}/?page=2",
]


@pytest.mark.parametrize("model", [Story, Serial, Writer, Essay])
def test_loops_over_the_fields(model):
    row = model.objects.create()
    names = [field.name for field in model._meta.fields if not field.primary_key]
    row.title = "saved"
    row.save(update_fields=names)
    if len(names) > 1:
        row.title = "updated"
        assert model.objects.bulk_update([row], names) == 1
        assert model.objects.get().title == "updated"
    assert "public_id" not in [field.name for field in model._meta.get_fields()]
    copy = model.objects.create(**{name: getattr(row, name) for name in names})
    assert copy.public_id != row.public_id


@pytest.mark.parametrize("model", [Story, Jacket])
def test_an_upsert_of_every_field(model):
    key = Story.objects.create().pk
    row, _ = model.objects.get_or_create(pk=key)
    model.objects.bulk_create(
        [model(pk=key, title="upserted")],
        update_conflicts=True,
        update_fields=(field.name for field in model._meta.fields if not field.primary_key),
        unique_fields=["pk"],
    )
    assert model.objects.values_list("public_id", "title").get() == (row.public_id, "upserted")


def test_update_says_that_it_has_no_column():
    row = Story.objects.create()
    with pytest.raises(FieldError, match=r"public_id.*(Leave it out|only concrete fields)"):
        Story.objects.update(title="new", public_id=row.public_id)


@pytest.mark.parametrize("model", [Story, Serial, Writer, Receipt])
def test_every_way_of_creating_gives_the_public_id_that_was_asked_for(model):
    ways = [
        lambda text: model(public_id=text).save(),
        lambda text: model.objects.create(public_id=text, pk=None),
        lambda text: model.objects.get_or_create(public_id=text),
        lambda text: model.objects.update_or_create(public_id=text),
        lambda text: model.objects.get_or_create(pk__lt=0, defaults={"public_id": text}),
        lambda text: model.objects.create(public_id=text, id=str(model.public_id.decode(text))),
    ]
    if model is not Serial:  # Django cannot bulk-create a child.
        ways.append(lambda text: model.objects.bulk_create([model(public_id=text)]))
    asked = [model.public_id.encode(KEY + n) for n in range(len(ways))]
    for way, text in zip(ways, asked, strict=True):
        way(text)
    assert [row.public_id for row in model.objects.order_by("pk")] == asked


def test_a_row_is_never_made_under_another_name_than_the_one_asked_for():
    saved, other = Story.objects.create(), Story.objects.create(writer=Writer.objects.create())
    for scoped in (Story.objects.filter(title="mine"), Serial.objects.all()):
        for method in (scoped.get_or_create, scoped.update_or_create):
            with pytest.raises(IntegrityError):
                method(public_id=saved.public_id)
    with pytest.raises(IntegrityError):
        Story.objects.get_or_create(
            public_id=saved.public_id, writer__public_id=other.writer.public_id
        )
    for key in ({"pk": KEY}, {"id": KEY}):
        with pytest.raises(ValueError, match="belongs to another"):
            Story.objects.create(public_id=saved.public_id, **key)
    with pytest.raises(ValueError, match="belongs to another"):
        Jacket.objects.create(story=saved, public_id=Jacket.public_id.encode(other.pk))
    with pytest.raises(InvalidId):
        Story.objects.get_or_create(public_id="post_mistyped")
    with pytest.raises(AttributeError, match="cannot be set"):
        saved.public_id = other.public_id
    assert Story.objects.count() == 2


def test_a_models_own_save_gets_the_callers_set():
    Jacket.objects.create(story=(story := Story.objects.create()))
    Jacket.objects.update_or_create(story=story, defaults={"title": "new"})
    assert Jacket.objects.values_list("title", "saves").get() == ("new", 2)


def test_model_bakery_and_django_ninja():
    story = baker.make(Story, _fill_optional=True)

    class Schema(ModelSchema):
        class Meta:
            model, exclude = Story, ["id", "readers"]

    assert Schema.from_orm(story).title == story.title
    assert Story.objects.create(**Schema(title="new").dict(exclude={"writer"})).title == "new"


def test_a_history_table_needs_no_word_of_it():
    essay = Essay.objects.create(title="first")
    essay.title = "second"
    essay.save()
    assert [entry.instance.public_id for entry in essay.history.all()] == [essay.public_id] * 2
    assert essay.history.most_recent().public_id == essay.public_id
    assert essay.history.earliest().instance.title == "first"


@pytest.mark.parametrize("name", ["public_id", "=public_id", "^public_id", "public_id__exact"])
def test_djangos_own_admin_searches_by_it(admin_client, monkeypatch, name):
    monkeypatch.setattr(admin.site.get_model_admin(Essay), "search_fields", ["title", name])
    named, titled = Essay.objects.create(), Essay.objects.create(title="winter")
    for term, expected in [(named.public_id, [named]), ("wint", [titled]), ("essay_", [])]:
        page = admin_client.get("/admin/publicapp/essay/", {"q": term})
        assert list(page.context["cl"].result_list) == expected


def test_a_url_is_still_found_in_text(admin_client, monkeypatch):
    monkeypatch.setattr(admin.site.get_model_admin(Story), "search_fields", ["=title"])
    named = Story.objects.create()
    linking = Story.objects.create(title=f"/s/{named.public_id}/")
    page = admin_client.get("/admin/publicapp/story/", {"q": linking.title})
    assert set(page.context["cl"].result_list) == {named, linking}


def test_a_lookup_that_it_lacks_is_not_suggested():
    with pytest.raises(FieldError, match="Unsupported lookup 'startswith'") as caught:
        Story.objects.filter(public_id__startswith="post_")
    assert "meant startswith" not in str(caught.value)


def test_pasted_forms(admin_client):
    story = Story.objects.create(id=1)
    prefix, body = story.public_id.split("_")
    assert "1" in body
    slips = f"{prefix}_{body[:9]}-{body[9:]}".replace("1", "l")
    for text in (*(form.format(story.public_id) for form in PASTED), slips):
        page = admin_client.get("/admin/publicapp/story/", {"q": text})
        assert list(page.context["cl"].result_list) == [story]
        with pytest.raises(CommandError):
            call_command("snowflake", "decode", text, stderr=(err := StringIO()))
        assert ": 1 comes from a counter" in err.getvalue()
    zero = next(text for key in range(99) if "0" in (text := Story.public_id.encode(key)))
    assert Story.public_id.decode_pasted(zero.replace("0", "O")) == Story.public_id.decode(zero)


def test_text_that_the_database_would_build_from_the_key_is_refused(database):
    story = Story.objects.create(writer=Writer.objects.create())
    for leak in (
        JSONObject(public_id="public_id"),
        JSONObject(writer=JSONObject(id="writer__public_id")),
        Concat(Value("/"), Coalesce("public_id", "public_id"), output_field=models.TextField()),
        Cast("public_id", models.TextField()),
    ):
        with pytest.raises(FieldError, match="would show the raw key"):
            list(Story.objects.values(x=leak))
    newest = Story.objects.filter(writer=OuterRef("pk")).values("public_id")[:1]
    row = Writer.objects.annotate(n=Count("story__public_id"), newest=Subquery(newest)).get()
    assert (row.n, row.newest) == (1, story.public_id)


def test_a_key_that_the_database_has_yet_to_give():
    with isolate_apps("tests.publicapp"):
        body = {
            "id": SnowflakeField(auto=False, db_default=NextId()),
            "__module__": Story.__module__,
        }
        row = type("Late", (models.Model,), body | {"public_id": PublicIdField("late")})()
    row.clean_fields()
    assert (row.public_id, repr(row)) == (None, "<Late: Late object (None)>")


def test_a_field_over_a_sequence_of_querysets_is_left_alone():
    from queryset_sequence import QuerySetSequence

    tag = Tag.objects.create()
    field = forms.ModelChoiceField(QuerySetSequence(Tag.objects.all(), Post.objects.all()))
    assert field.prepare_value(tag) == field.bound_data(tag.pk, None) == tag.pk


class Foreign:
    """It has the attributes of Django's own objects, but none of them leads to a model."""

    model = related_model = queryset = instance = widget = SimpleNamespace()
    query = SimpleNamespace(combined_queries=(), select=(), annotation_select={})
    lookup_url_kwarg = to_field_name = _data = None
    lookup_field = "pk"


@pytest.mark.parametrize(
    "test",
    [
        "orm.inserts:has_id_field",
        "public.fields:has_public_key",
        "public.fields:leads_to_public",
        "public.forms:has_public_key",
        "public.forms:public_id_of",
        "public.queries:combines_public_ids",
        "public.rest_framework:has_lookup",
        "rest_framework.binding:may_hold_ids",
        "sharding.fixtures:has_shards",
        "sharding.forms:edits_shard",
        "sharding.forms:leads_to_shard",
        "sharding.query:is_routed",
        "sharding.routers:validates_shard",
    ],
)
def test_each_patch_passes_on_a_foreign_object(test):
    assert not resolve_name(f"django_snowflake.{test}")(Foreign())


@pytest.mark.parametrize("name", ["map_model_field", "map_serializer_field"])
def test_the_schema_patches_pass_on_a_foreign_object(name):
    patch = getattr(import_module("django_snowflake.rest_framework.openapi"), name)
    assert patch(lambda *args: {"type": "integer"}, Foreign(), Foreign()) == {"type": "integer"}


@pytest.mark.parametrize("many", [False, True])
def test_an_autocomplete_widget_gets_the_keys_that_its_own_view_sends(many):
    from dal_select2.widgets import ModelSelect2, ModelSelect2Multiple

    chosen, *_ = Story.objects.bulk_create(Story() for _ in range(50))
    kind = forms.ModelMultipleChoiceField if many else forms.ModelChoiceField
    widget = (ModelSelect2Multiple if many else ModelSelect2)(url="/stories/")
    form_class = type("Form", (forms.Form,), {"story": kind(Story.objects.all(), widget=widget)})
    for sent in (str(chosen.pk), chosen.public_id):
        form = form_class({"story": [sent] if many else sent})
        assert form.is_valid(), form.errors
        assert str(form["story"]).count("<option") == (1 if many else 2)
    assert f'value="{chosen.pk}" selected' in str(form_class(initial={"story": chosen})["story"])


def test_code_that_filters_by_key_can_pass_on_a_forms_choice():
    story = Story.objects.create(writer=Writer.objects.create())
    assert Story.objects.get(writer=story.writer.public_id, pk__in=[story.public_id]) == story
    with pytest.raises(ValueError, match="expected"):
        Story.objects.filter(pk=story.writer.public_id)
