"""Serializers that are written with DRF's own classes alone."""

import json
from copy import deepcopy
from decimal import Decimal

import pytest
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.settings import patched_settings
from jsonschema import validate
from rest_framework import routers, serializers, viewsets
from rest_framework.renderers import JSONRenderer

from django_snowflake.rest_framework import SnowflakeModelSerializer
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
            return row.post.tags.values_list("id", flat=True)

        def get_small(self, row) -> int:
            return 7

    return Every


def expected(kind):
    post, tags = kind(ID + 1), [kind(ID + 2)]
    return dict.fromkeys(["post", "declared", "column", "integer", "slug", "method"], post) | {
        "id": kind(ID + 3),
        "tags": tags,
        "listed": tags,
        "small": 7,
        "nested": {"id": post, "views": LARGE},
        "views": LARGE,
    }


def on_the_wire(serializer):
    return json.loads(JSONRenderer().render(serializer.data))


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
    body = {"queryset": Comment.objects.all(), "serializer_class": every_kind_of_field()}
    router = routers.SimpleRouter()
    router.register("c", type("Set", (viewsets.ModelViewSet,), body | {"schema": AutoSchema()}))
    with patched_settings({"OAS_VERSION": "3.1.0"}):
        schema = SchemaGenerator(patterns=router.urls).get_schema(public=True)
    sent = on_the_wire(every_kind_of_field()(comment))
    assert sent == expected(kind)
    validate(sent, schema | {"$ref": "#/components/schemas/Every"})
    fields = schema["components"]["schemas"]["Every"]["properties"]
    (in_path,) = schema["paths"]["/c/{id}/"]["get"]["parameters"]
    described = [in_path["schema"], *(fields[name] for name in ("id", "post", "column", "slug"))]
    assert {each["type"] for each in described} == {"string" if kind is str else "integer"}
    assert fields["views"]["type"] == "integer"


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
    for rows in (Post.objects.all(), [comment.post]):
        assert Brief(rows, many=True).data == [{"id": str(ID + 1), "views": LARGE}]


def test_what_a_serializer_adds_by_itself(comment):
    mine = {"ids": {ID}, "flag": True}

    class Adding(serializer(Comment, [])):
        def to_representation(self, row):
            return {"mine": mine, "other": Brief(row.post).data, "post": row.post_id}

    assert Adding(comment).data == {
        "mine": {"ids": [str(ID)], "flag": True},
        "other": {"id": str(ID + 1), "views": LARGE},
        "post": str(ID + 1),
    }
    assert mine["ids"] == {ID}
    assert Brief({"id": ID, "views": 1}).data == {"id": str(ID), "views": 1}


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
    scoped = serializers.PrimaryKeyRelatedField(queryset=Author.objects.filter(id=ID))
    for kind, data in [
        (serializer(Post, ["tags"]), {"tags": [ID]}),
        (serializer(Post, ["author"], author=scoped), {"author": ID}),
        (type("Plain", (serializers.Serializer,), {"author": scoped}), {"author": ID}),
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

    assert Early(Post(id=2**60)).data == {"id": str(2**60)}
