import pickle
import re
import subprocess
import sys
from io import StringIO

import pytest
from django import forms
from django.core.checks import run_checks
from django.core.exceptions import FieldError, ImproperlyConfigured, ValidationError
from django.core.management import CommandError, call_command
from django.db import models
from django.db.migrations.state import ModelState
from django.db.models import Case, F, OuterRef, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.test.utils import isolate_apps
from django.views.debug import ExceptionReporter
from hypothesis import given
from hypothesis import strategies as st

from django_snowflake import InvalidId, conf, to_base32
from django_snowflake.models import SnowflakeModel
from django_snowflake.public import PublicIdField, checks
from tests.publicapp.models import Archived, Cover, Receipt, Serial, Story, Writer
from tests.settings import PUBLIC_ID_KEY
from tests.support.docs import ROOT, blocks
from tests.support.servers import program

KEY = 1541815603606036480
POST = "post_4srzvjxyww16ednnxg3br5h24r"
VALUES = [
    ("post", 1, "post_646jvgffq6tq7p93d89t1tppgh"),
    ("post", KEY, POST),
    ("user", KEY, "user_5hwzjjc81ene9d5ywrsvs92xd1"),
]
NOT_POSTS = [
    *(KEY, str(KEY), VALUES[2][2], "post" + VALUES[2][2][4:], POST[:-1] + "s", POST[:-1]),
    *(POST.upper(), f"{POST}\n", "post_" + "z" * 26, "post_" + "é" * 26, "post_" + "\udcff" * 26),
    *("post_-" + POST[6:], "x" * 9000, "", "\0", True, 1.5),
]


def reported(code):
    found = run_checks(tags=["django_snowflake"], databases=[])
    return [error for error in found if error.id == f"django_snowflake.{code}"]


@pytest.mark.parametrize(("prefix", "key", "text"), VALUES)
def test_the_format_is_the_documented_one(prefix, key, text):
    field = PublicIdField(prefix)
    assert (field.encode(key), field.decode(text)) == (text, key)
    assert f"| `{prefix}` | {key} | `{text}` |" in (ROOT / "docs/reference/formats.md").read_text()


def test_the_decoder_for_node():
    (code,) = [code for language, code in blocks("docs/reference/formats.md") if language == "js"]
    texts = [text for *_, text in VALUES] + [POST[:-1] + "s", "post_" + "z" * 26]
    code += f"""for (const text of {texts})
        console.log(String(decodePublicId(text, text.slice(0, 4), {PUBLIC_ID_KEY!r})))"""
    printed = subprocess.check_output([program("node"), "-e", code], text=True)
    assert printed.split() == ["1", str(KEY), str(KEY), "null", "null"]


@given(st.integers(-(2**63), 2**63 - 1), st.text(max_size=27))
def test_any_key_comes_back_even_after_bad_input(key, noise):
    with pytest.raises(InvalidId):
        Story.public_id.decode(f"post_{noise}")
    assert Story.public_id.decode(Story.public_id.encode(key)) == key


@pytest.mark.parametrize("head", ["user_", "xpost_", "post-", ""])
def test_the_right_digits_after_a_wrong_prefix_are_refused(head):
    with pytest.raises(InvalidId):
        Story.public_id.decode(head + POST.removeprefix("post_"))


def test_a_rounded_key_has_no_public_id():
    with pytest.raises(InvalidId, match="rounded"):
        Story.public_id.encode(float(KEY))


def test_it_has_no_column_and_follows_the_key(database):
    assert "public_id" not in ModelState.from_model(Story).fields
    story = Story(id=KEY)
    assert (story.public_id, Writer().public_id) == (POST, None)
    story.full_clean()
    assert repr(story) == f"<Story: Story object ({POST})>"
    with pytest.raises(AttributeError, match="cannot be set"):
        Story().public_id = Story.public_id.encode(1)
    for model in (Story, Writer, Serial, Archived, Receipt):
        row, other = model.objects.create(), model.objects.create()
        assert model.objects.get(public_id=row.public_id) == row
        assert other in model.objects.exclude(public_id=row.public_id)
        values = model.objects.filter(pk=row.pk).values("pk", "public_id")
        assert list(values) == [{"pk": row.pk, "public_id": row.public_id}]
        found = model.objects.in_bulk([row.public_id, "x"], field_name="public_id")
        assert found == {row.public_id: row}


def test_lookups_compare_the_bare_key(database):
    writer = Writer.objects.create()
    signed, unsigned = Story.objects.create(id=KEY, writer=writer), Story.objects.create()
    stories = Story.objects.order_by("pk")
    assert str(stories.filter(public_id=POST).query) == str(stories.filter(pk__in=[KEY]).query)
    assert list(stories.filter(writer__public_id__in=[writer.public_id])) == [signed]
    assert list(stories.exclude(writer__public_id=writer.public_id)) == [unsigned]
    assert list(stories.filter(writer__public_id__isnull=True)) == [unsigned]
    assert list(stories.filter(writer__public_id=None)) == [unsigned]
    assert list(stories.values_list("writer__public_id", flat=True)) == [writer.public_id, None]
    assert Writer.objects.get(story__public_id=POST) == writer
    assert not Writer.objects.exclude(story__public_id=POST)
    for text in NOT_POSTS:
        assert not stories.filter(public_id=text)
        assert not Writer.objects.filter(read__public_id=text)  # Not IS NULL.
        assert not stories.filter(public_id__in=[text, None])
        assert stories.exclude(public_id=text).count() == 2


def test_what_sql_cannot_do_is_refused():
    with pytest.raises(FieldError):
        Story.objects.filter(public_id__startswith="post")
    for lookup in ({"public_id": F("title")}, {"public_id__in": Story.objects.values("title")}):
        with pytest.raises(TypeError, match="Compare pk"):
            Story.objects.filter(**lookup)


def test_a_row_stands_for_its_public_id(db):
    serial = Serial.objects.create()
    assert Story.objects.get(public_id=serial).pk == serial.pk
    assert not Story.objects.exclude(public_id__in=[serial, "x"])
    for wrong in (Writer(pk=serial.pk), Serial(pk=None)):
        with pytest.raises(ValueError, match="a saved Story"):
            Story.objects.exclude(public_id=wrong)


def test_a_subquery_gives_public_ids(database):
    story = Story.objects.create(id=KEY, writer=Writer.objects.create())
    own = Story.objects.filter(writer=OuterRef("pk")).values("public_id")
    for subquery in (Subquery(own[:1]), own[:1], Coalesce(Subquery(own[:1]), None)):
        assert Writer.objects.annotate(x=subquery).get().x == POST
    assert Story.objects.get(pk__in=Story.objects.values("public_id")) == story


def key_as(model, name):
    return models.ExpressionWrapper(models.F(name), output_field=model.public_id)


def test_the_field_as_an_output_field(database):
    Story.objects.create(id=KEY)
    for expression in (
        key_as(Story, "id"),
        models.Max("public_id", output_field=Story.public_id),
        Coalesce("public_id", "id", output_field=Story.public_id),
        Coalesce(key_as(Story, "id"), "public_id", output_field=Story.public_id),
    ):
        assert Story.objects.annotate(x=expression).get().x == POST


def test_one_column_cannot_mix_prefixes(database):
    Story.objects.create(id=KEY)
    stories, receipts = (model.objects.values_list("public_id") for model in (Story, Receipt))
    either = Case(When(title="", then="public_id"), default="writer__public_id")
    for mixed in (
        lambda: stories.union(receipts),
        lambda: stories.union(stories.union(receipts)),
        lambda: stories.filter(public_id="x").union(receipts),
        lambda: Story.objects.union(Receipt.objects.all()).values_list("public_id"),
        lambda: stories.union(Receipt.objects.values_list("pk")),
        lambda: Receipt.objects.values_list("pk").union(stories),
        lambda: Story.objects.annotate(x=Coalesce("writer__public_id", "public_id")),
        lambda: Story.objects.annotate(x=Coalesce(Subquery(receipts[:1]), "public_id")),
        lambda: Story.objects.annotate(x=either),
        lambda: Story.objects.annotate(x=Coalesce(key_as(Story, "writer"), key_as(Writer, "id"))),
    ):
        with pytest.raises(FieldError, match=r"cannot mix|mixed types: PublicIdField"):
            list(mixed())
    assert list(stories.union(Archived.objects.values_list("public_id"))) == [(POST,)]
    assert set(stories.union(Story.objects.values_list(Value(None, models.BigIntegerField())))) == {
        (POST,),
        (None,),
    }


def test_old_urls_survive_a_rotation(settings):
    settings.SNOWFLAKE = {"PUBLIC_ID_KEYS": f" {'n' * 32} , {PUBLIC_ID_KEY},\n"}
    new = Story.public_id.encode(KEY)
    assert new != POST
    assert Story.public_id.decode(new) == Story.public_id.decode(POST) == KEY
    settings.SNOWFLAKE = {"PUBLIC_ID_KEYS": ["n" * 32]}
    with pytest.raises(InvalidId):
        Story.public_id.decode(POST)


@pytest.mark.parametrize("keys", [None, [PUBLIC_ID_KEY, "short-secret"], {PUBLIC_ID_KEY}])
def test_bad_keys_are_reported_and_never_shown(settings, keys):
    settings.SNOWFLAKE = {"PUBLIC_ID_KEYS": keys}
    assert len(reported("E011")) == 1
    with pytest.raises(ImproperlyConfigured, match="PUBLIC_ID_KEYS") as caught:
        Story.objects.filter(public_id=POST)
    page = ExceptionReporter(None, caught.type, caught.value, caught.tb.tb_next)
    assert not re.search(f"{PUBLIC_ID_KEY}|short-secret", page.get_traceback_html())


def test_a_missing_library_is_reported(settings, monkeypatch):
    settings.SNOWFLAKE = {"PUBLIC_ID_KEYS": [PUBLIC_ID_KEY]}
    for name in ("cryptography", "cryptography.hazmat.primitives.ciphers"):
        monkeypatch.setitem(sys.modules, name, None)
    assert "cryptography" in reported("E011")[0].msg
    with pytest.raises(ImproperlyConfigured, match='extra "public"') as caught:
        Story.public_id.encode(1)
    page = ExceptionReporter(None, caught.type, caught.value, caught.tb)
    assert PUBLIC_ID_KEY not in page.get_traceback_html() + repr(conf.get())


def test_bad_declarations_are_reported_once(monkeypatch):
    assert reported("E012") == []
    with isolate_apps("tests.publicapp") as registry:

        def model(name, *bases, **body):
            return type(name, bases, {"__module__": Story.__module__, **body})

        ids = {"public_id": PublicIdField("same"), "again": PublicIdField("Bad prefix")}
        first = model("First", SnowflakeModel, **ids)
        model("Second", models.Model, public_id=PublicIdField("same"))
        model("Child", first)
        model("Proxy", first, Meta=type("Meta", (), {"proxy": True}))
        sound = model("Sound", SnowflakeModel, public_id=PublicIdField("sound"))
        model("Twice", sound, other=PublicIdField("other"))
        abstract = type("Meta", (), {"abstract": True})
        base = model("Base", SnowflakeModel, public_id=PublicIdField("base"), Meta=abstract)
        model("Left", base), model("Right", base)
    monkeypatch.setattr(checks, "apps", registry)
    assert sorted(f"{e.obj.model.__name__}: {e.msg}" for e in reported("E012")) == [
        "First: 'Bad prefix' cannot be a prefix.",
        "First: This model has a public ID already.",
        "First: publicapp.Second has the prefix 'same' too.",
        "Left: publicapp.Right has the prefix 'base' too.",
        "Right: publicapp.Left has the prefix 'base' too.",
        "Second: A public ID needs a snowflake or a ticket as the primary key.",
        "Second: publicapp.First has the prefix 'same' too.",
        "Twice: This model has a public ID already.",
    ]


def test_a_relation_that_fails_validation_does_not_show_its_key(db):
    with pytest.raises(ValidationError, match=Writer.public_id.encode(KEY)) as caught:
        Story(writer_id=KEY).full_clean()
    assert str(KEY) not in str(caught.value)


def test_forms_offer_and_take_only_public_ids(db):
    writer, gone = Writer.objects.create(), Writer.public_id.encode(KEY)
    story = Story.objects.create(writer=writer)
    story.readers.add(writer)
    form_class = forms.modelform_factory(Story, fields="__all__")
    html = str(form_class(instance=story))
    assert html.count(f'value="{writer.public_id}" selected') == 2
    assert str(writer.pk) not in html
    same = form_class({"writer": writer.public_id, "readers": [writer.public_id]}, instance=story)
    assert (same.is_valid(), same.changed_data) == (True, [])
    pasted = f' "{writer.public_id.upper()}" '
    assert form_class({"writer": pasted, "readers": [pasted]}).save().readers.get() == writer
    for wrong in (writer.pk, str(writer.pk), gone, POST, "x" * 9000):
        form = form_class({"writer": wrong, "readers": [wrong]})
        assert set(form.errors) == {"writer", "readers"}
        assert str(KEY) not in str(form)
        assert '" selected' not in str(form)
    locked = form_class({}, instance=story)
    locked.fields["writer"].disabled = locked.fields["readers"].disabled = True
    assert locked.save().writer == story.readers.get() == writer
    named = forms.ModelChoiceField(Writer.objects.all(), to_field_name="public_id")
    assert named.clean(pasted) == writer


def test_formsets_still_work(db):
    writer = Writer.objects.create()
    story = Story.objects.create(writer=writer)
    formset_class = forms.inlineformset_factory(Writer, Story, fields=["title"], extra=0)
    blank = formset_class(instance=writer)
    shown = [*blank.management_form, *blank[0]]
    data = {field.html_name: field.value() or "" for field in shown} | {"story_set-0-title": "New"}
    assert formset_class(data, instance=writer).save() == [story]
    assert Story.objects.get().title == "New"


@pytest.mark.urls("tests.publicapp.urls")
def test_the_admin(admin_client):
    writer = Writer.objects.create()
    story, _ = Story.objects.create(id=KEY, writer=writer), Story.objects.create()
    url = "/admin/publicapp/story/"
    for term in (POST, f" “{POST.upper()}” ", writer.public_id, to_base32(KEY).lower(), str(KEY)):
        assert list(admin_client.get(url, {"q": term}).context["cl"].result_list) == [story]
    assert "not a valid ID" in admin_client.get("/admin/publicapp/writer/", {"q": POST}).text
    assert POST in admin_client.get(f"{url}{KEY}/change/").text
    assert admin_client.get(f"{url}add/").status_code == 200
    saved = admin_client.post(f"{url}{KEY}/change/", {"writer": writer.pk, "readers": [writer.pk]})
    assert (saved.status_code, story.readers.get()) == (302, writer)


def test_the_decode_command():
    out, err = StringIO(), StringIO()
    good = [POST, f"'{POST.upper()}'", to_base32(KEY)]
    bad = [POST[:-1] + "s", "nope" + POST[4:], Receipt.public_id.encode(7), "international"]
    with pytest.raises(CommandError, match="4 of 7"):
        call_command("snowflake", "decode", *good, *bad, stdout=out, stderr=err)
    assert out.getvalue().count(str(KEY)) == 3
    assert re.search("(?s)not a public ID.*prefix 'nope'.*ticket 7", err.getvalue())


@pytest.mark.parametrize("position", range(8))
def test_all_64_bits_of_the_check_count(position):
    codec = Story.public_id._codec
    codec.encode(1)
    check = bytes(index == position for index in range(8))
    number = int.from_bytes(codec._encrypt(KEY.to_bytes(8) + check))
    digits = ["0123456789abcdefghjkmnpqrstvwxyz"[number >> at & 31] for at in range(125, -1, -5)]
    with pytest.raises(InvalidId):
        Story.public_id.decode("post_" + "".join(digits))


def test_a_formset_key_that_is_shown_goes_by_public_id(db):
    story = Story.objects.create(id=KEY)
    formset = forms.modelformset_factory(Cover, fields=["story"], widgets={"story": forms.Select})()
    assert f'value="{story.public_id}"' in str(formset)
    assert str(KEY) not in str(formset)


def test_choices_that_are_no_real_queryset_are_let_be():
    class Choices:
        model = None

        def all(self):
            return self

        def get(self, pk):
            return f"choice {pk}"

    field = forms.ModelChoiceField(Choices())
    assert (field.prepare_value(7), field.bound_data(7, None)) == (7, 7)


def test_a_query_of_public_ids_can_be_pickled(db):
    Story.objects.create(id=KEY)
    rows = pickle.loads(pickle.dumps(Story.objects.values_list("public_id")))
    assert list(rows.all()) == [(POST,)]
