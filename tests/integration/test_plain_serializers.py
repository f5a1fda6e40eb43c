"""Serializers that are written with DRF's own classes alone."""

import json
from copy import deepcopy
from decimal import Decimal

import pytest
from django.contrib.auth.models import Permission
from django.contrib.contenttypes.models import ContentType
from django.http import HttpResponse
from django.test import RequestFactory
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.settings import patched_settings
from jsonschema import validate
from rest_framework import routers, serializers, viewsets
from rest_framework.renderers import JSONRenderer

from django_snowflake.middleware import SnowflakeJSONMiddleware, has_json_middleware
from django_snowflake.rest_framework import SnowflakeModelSerializer
from tests.publicapp.models import Story, Writer
from tests.testapp.models import (
    Account,
    Author,
    Bookmark,
    Comment,
    DiscordMessage,
    Order,
    Photo,
    Post,
    Tag,
    WideTaggedItem,
)

pytestmark = pytest.mark.django_db

ID = 1541815603606036480  # A float holds this one exactly, and so rounds its neighbours to it.
LARGE = 2**60  # A number in an ordinary column.


def serializer(model, fields="__all__", base=serializers.ModelSerializer, **declared):
    meta = type("Meta", (), {"model": model, "fields": fields})
    return type(f"{model.__name__}Serializer", (base,), {"Meta": meta, **declared})


@pytest.fixture
def comment():
    post = Post.objects.create(id=ID + 1, views=LARGE)
    post.tags.add(Tag.objects.create(id=ID + 2))
    return Comment.objects.create(id=ID + 3, post=post)


class Brief(serializers.Serializer):
    id = serializers.IntegerField()
    views = serializers.IntegerField()


def every_kind_of_field(base=serializers.ModelSerializer):
    class Every(base):
        declared = serializers.PrimaryKeyRelatedField(source="post", queryset=Post.objects.all())
        tags = serializers.PrimaryKeyRelatedField(source="post.tags", many=True, read_only=True)
        column = serializers.ReadOnlyField(source="post_id")
        integer = serializers.IntegerField(source="post.pk", read_only=True, max_value=2**63)
        slug = serializers.SlugRelatedField("id", source="post", read_only=True)
        method = serializers.SerializerMethodField()
        listed = serializers.SerializerMethodField()
        small = serializers.SerializerMethodField()
        nested = Brief(source="post", read_only=True)
        views = serializers.ReadOnlyField(source="post.views")

        class Meta:
            model, exclude = Comment, ["text"]

        def get_method(self, row) -> int:
            return row.post_id

        def get_listed(self, row) -> list[int]:
            return list(row.post.tags.values_list("id", flat=True))

        def get_small(self, row) -> int:
            return 7

    return Every


def expected(kind, others=int):
    post, tags = kind(ID + 1), [kind(ID + 2)]
    return dict.fromkeys(["post", "declared", "column", "integer", "slug"], post) | {
        "id": kind(ID + 3),
        "tags": tags,
        "method": others(ID + 1),
        "listed": [others(ID + 2)],
        "small": 7,
        "nested": {"id": post, "views": others(LARGE)},
        "views": others(LARGE),
    }


def on_the_wire(serializer):
    response = HttpResponse(JSONRenderer().render(serializer.data), "application/json")
    if has_json_middleware():
        response = SnowflakeJSONMiddleware(lambda request: response)(RequestFactory().get("/"))
    return json.loads(response.content)


@pytest.mark.parametrize("base", [serializers.ModelSerializer, SnowflakeModelSerializer])
def test_every_kind_of_field_sends_a_string(comment, base):
    assert every_kind_of_field(base)(comment).data == expected(str)
    assert every_kind_of_field(base)([comment], many=True).data == [expected(str)]


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({}, str),
        ({"DRF_STRING_IDS": False}, int),
        ({"LAYOUT": "js53", "DRF_STRING_IDS": True}, str),
    ],
)
def test_the_schema_says_what_the_wire_carries(comment, settings, options, kind):
    settings.SNOWFLAKE = settings.SNOWFLAKE | options
    if kind is int:
        settings.MIDDLEWARE = []
    body = {"queryset": Comment.objects.all(), "serializer_class": every_kind_of_field()}
    router = routers.SimpleRouter()
    router.register("c", type("Set", (viewsets.ModelViewSet,), body | {"schema": AutoSchema()}))
    with patched_settings({"OAS_VERSION": "3.1.0"}):
        schema = SchemaGenerator(patterns=router.urls).get_schema(public=True)
    sent = on_the_wire(every_kind_of_field()(comment))
    assert sent == expected(kind, kind)
    validate(sent, schema | {"$ref": "#/components/schemas/Every"})
    fields = schema["components"]["schemas"]["Every"]["properties"]
    (in_path,) = schema["paths"]["/c/{id}/"]["get"]["parameters"]
    described = [in_path["schema"], *(fields[name] for name in ("id", "post", "column", "slug"))]
    assert {each["type"] for each in described} == {"string" if kind is str else "integer"}
    assert ("oneOf" in fields["views"], "oneOf" in fields["method"]) == (kind is str,) * 2


def test_js53_keeps_numbers_but_not_for_another_systems_ids(settings):
    settings.SNOWFLAKE = settings.SNOWFLAKE | {"LAYOUT": "js53"}
    comment = Comment.objects.create(post=Post.objects.create())
    sent = every_kind_of_field()(comment).data
    assert (sent["id"], sent["post"], sent["method"]) == (comment.id, *[comment.post_id] * 2)
    assert serializer(DiscordMessage)(DiscordMessage(id=ID)).data == {"id": str(ID)}
    assert serializer(Comment, base=SnowflakeModelSerializer)(comment).data["id"] == str(comment.id)


def test_counters_and_ordinary_columns_stay_as_they_are(comment):
    bookmark = Bookmark.objects.create(id=LARGE, post=comment.post)
    assert serializer(Bookmark)(bookmark).data == {"id": LARGE, "post": str(ID + 1), "order": None}
    assert serializer(Post, ["bookmark_set"])(comment.post).data == {"bookmark_set": [LARGE]}
    options = {"large": [LARGE]}
    assert serializer(Account, ["options"])(Account(options=options)).data == {"options": options}


def test_an_integer_of_unknown_origin_is_left_to_the_middleware(comment):
    class Adding(serializer(Comment, [])):
        def to_representation(self, row):
            other = Brief(row.post).data
            other["added"] = row.pk
            return {"lazy": (id_ for id_ in [ID]), "other": other, "post": row.post_id}

    assert Adding(comment).data["post"] == ID + 1
    assert on_the_wire(Adding(comment)) == {
        "lazy": [str(ID)],
        "other": {"id": str(ID + 1), "views": str(LARGE), "added": str(ID + 3)},
        "post": str(ID + 1),
    }


def scoped(model, kind=serializers.PrimaryKeyRelatedField, **options):
    """A relation whose model only get_queryset() knows."""
    return type("Scoped", (kind,), {"get_queryset": lambda self: model.objects.all()})(**options)


def plain(**fields):
    return type("Plain", (serializers.Serializer,), fields)


RELATIONS = {
    "queryset": lambda model: serializers.PrimaryKeyRelatedField(queryset=model.objects.all()),
    "get_queryset": scoped,
    "slug": lambda model: scoped(model, serializers.SlugRelatedField, slug_field="id"),
}
CONTAINERS = {
    "alone": (lambda field: field, lambda value: value),
    "list": (lambda field: serializers.ListField(child=field), lambda value: [value]),
    "lists in a dict": (
        lambda field: serializers.DictField(child=serializers.ListField(child=field)),
        lambda value: {"a": [value]},
    ),
}


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_relation_in_a_plain_serializer(comment, relation, container):
    around_field, around = CONTAINERS[container]
    Post.objects.create(id=ID)
    story, counted = Story.objects.create(), Bookmark.objects.create(post=comment.post)
    for row, sent, refused in [
        (comment.post, str(ID + 1), ID),  # JavaScript rounds the one to the other.
        (story, story.public_id, str(story.pk)),
        (counted, counted.pk, counted.pk + 1),
    ]:
        kind = plain(value=around_field(RELATIONS[relation](type(row))))
        assert kind({"value": around(row)}).data == {"value": around(sent)}
        incoming = kind(data={"value": around(sent)})
        assert incoming.is_valid(), incoming.errors
        assert incoming.validated_data == {"value": around(row)}
        assert not kind(data={"value": around(refused)}).is_valid()


def test_such_a_relation_to_anything_else_behaves_as_drfs_own():
    class Own(serializers.PrimaryKeyRelatedField):
        def get_queryset(self):
            calls.append(self)
            return Permission.objects.all()

        def to_representation(self, value):
            return value["name"]

    calls, kind = [], plain(value=Own())
    assert kind({"value": {"name": "a"}}).data == {"value": "a"}
    assert kind(data={"value": Permission.objects.first().pk}).is_valid()
    assert len(calls) == 1


def test_such_a_relation_fetches_no_row_to_write_its_key(django_assert_num_queries):
    story, right = Story.objects.create(writer=Writer.objects.create()), Permission.objects.first()
    story, expected_id = Story.objects.get(), story.writer.public_id
    with django_assert_num_queries(0):
        assert plain(writer=scoped(Writer))(story).data == {"writer": expected_id}
        sent = plain(content_type=scoped(ContentType))(right).data
    assert sent == {"content_type": right.content_type_id}


def test_a_field_keeps_its_own_methods_and_options(comment):
    class Own(serializers.PrimaryKeyRelatedField):
        def to_representation(self, value):
            return f"post {super().to_representation(value)}"

    declared = {
        "post": Own(queryset=Post.objects.all()),
        "id": serializers.IntegerField(min_value=10, required=False),
    }
    kind = serializer(Comment, ["id", "post"], **declared)
    assert kind(comment).data["post"] == f"post {ID + 1}"
    incoming = kind(data={"id": "9", "post": str(ID + 1)})
    assert (incoming.is_valid(), list(incoming.errors)) == (False, ["id"])
    assert deepcopy(incoming.fields["id"]).required is False


def as_javascript_sends(number):
    return int(Decimal(repr(float(number))))


@pytest.mark.parametrize("strings", [None, False])
def test_a_rounded_id_never_picks_another_row(database, settings, strings):
    settings.SNOWFLAKE = settings.SNOWFLAKE | {"DRF_STRING_IDS": strings}
    keys = [post.pk for post in Post.objects.bulk_create(Post(id=ID + n) for n in range(0, 700, 4))]
    for key in keys:
        incoming = serializer(Comment)(data={"post": as_javascript_sends(key)})
        assert not incoming.is_valid()
        assert "Send the ID as a string" in incoming.errors["post"][0]
    for exact in (str(ID), ID + 4, Post.objects.create(id=ID + 2**20).pk):
        incoming = serializer(Comment)(data={"post": exact})
        assert incoming.is_valid(), incoming.errors
        assert incoming.validated_data["post"].pk == int(exact)


def test_every_kind_of_field_refuses_a_rounded_id():
    for id_ in (ID, ID + 1):
        Post.objects.create(id=id_, author=Author.objects.create(id=id_))
        Tag.objects.create(id=id_, name=str(id_))
        Order.objects.create(public_id=id_)
        Photo.objects.create(id=id_)
    own = serializers.PrimaryKeyRelatedField(queryset=Author.objects.filter(id=ID))
    for kind, data in [
        (serializer(Post, ["tags"]), {"tags": [ID]}),
        (serializer(Post, ["author"], author=own), {"author": ID}),
        (plain(author=own), {"author": ID}),
        (serializer(Post, ["author_id"], author_id=serializers.IntegerField()), {"author_id": ID}),
        (serializer(Post, ["author"], SnowflakeModelSerializer), {"author": ID}),
        (serializer(Bookmark, ["order"]), {"order": ID}),
        (serializer(WideTaggedItem, ["object_id"]), {"object_id": ID}),
    ]:
        incoming = kind(data=data)
        assert not incoming.is_valid(), data
        assert "Send the ID as a string" in str(incoming.errors)


@pytest.mark.parametrize("base", [serializers.ModelSerializer, serializers.Serializer])
def test_a_serializer_that_reads_its_fields_before_it_is_initialized(base):
    class Early(base):
        id = serializers.IntegerField(read_only=True) if base is serializers.Serializer else None

        class Meta:
            if base is serializers.ModelSerializer:
                model, fields = Post, ["id"]

        def __init__(self, *args, **kwargs):
            assert "id" in self.fields
            super().__init__(*args, **kwargs)

    assert on_the_wire(Early(Post(id=2**60))) == {"id": str(2**60)}
