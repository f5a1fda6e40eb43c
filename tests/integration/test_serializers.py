import pytest
from rest_framework import serializers

from django_snowflake.rest_framework import (
    SnowflakeCreatedAtField,
    SnowflakeHyperlinkedModelSerializer,
    SnowflakeIdField,
    SnowflakeModelSerializer,
    SnowflakeRelatedField,
)
from tests.testapp.models import (
    Author,
    Bookmark,
    Comment,
    DiscordMessage,
    Line,
    Order,
    Photo,
    Poll,
    Post,
    Profile,
    Tag,
    WideTaggedItem,
)

pytestmark = pytest.mark.django_db

ID = 1541815603606036481


def serializer(model, fields="__all__", base=SnowflakeModelSerializer, **meta):
    options = type("Meta", (), {"model": model, "fields": fields, **meta})
    return type(f"{model.__name__}Serializer", (base,), {"Meta": options})


@pytest.fixture
def post():
    post = Post.objects.create(id=ID, views=2**60, author=Author.objects.create(id=ID + 1))
    post.tags.add(Tag.objects.create(id=ID + 2))
    return post


def test_ids_go_out_as_strings_and_other_numbers_do_not(post):
    assert serializer(Post)(post).data == {
        "id": str(ID),
        "title": "",
        "views": 2**60,
        "author": str(ID + 1),
        "tags": [str(ID + 2)],
    }


@pytest.mark.parametrize("kind", [str, int])
def test_ids_are_accepted_back(post, kind):
    data = {"id": kind(ID), "title": "a", "author": kind(ID + 1), "tags": [kind(ID + 2)]}
    incoming = serializer(Post)(data=data)
    assert incoming.is_valid(), incoming.errors
    new = incoming.save()
    assert (new.author_id, new.tags.get().id) == (ID + 1, ID + 2)
    assert new.id != ID


def test_every_place_where_an_id_appears(post):
    Comment.objects.create(id=ID + 3, post=post)
    profile = Profile.objects.create(author=post.author)
    order = Order.objects.create(id=7, public_id=ID + 4)
    bookmark = Bookmark.objects.create(id=8, post=post, order=order)
    poll = Poll.objects.create(id=ID + 5)
    for instance, expected in [
        (post, {"pk": 0, "author_id": 1, "comments": [3]}),
        (post.author, {"post_set": [0], "profile": 1}),
        (profile, {"author": 1, "author_id": 1}),
        (order, {"public_id": 4}),
        (bookmark, {"post": 0, "post_id": 0, "order": 4, "order_id": 4}),
        (poll, {"id": 5, "pk": 5, "post_ptr_id": 5}),
    ]:
        assert serializer(type(instance), list(expected))(instance).data == {
            name: [str(ID + n[0])] if isinstance(n, list) else str(ID + n)
            for name, n in expected.items()
        }
    assert serializer(Bookmark, ["id"])(bookmark).data == {"id": 8}
    assert serializer(Post, ["bookmark_set"])(post).data == {"bookmark_set": [8]}
    assert serializer(Poll, ["author", "author_id"])(poll).data == {
        "author": None,
        "author_id": None,
    }

    nested = serializer(Bookmark, depth=2)(bookmark).data["post"]
    assert [nested["id"], nested["author"]["id"], nested["tags"][0]["id"]] == [
        str(ID + n) for n in range(3)
    ]


def test_writable_ids_keep_their_validators(post):
    Order.objects.create(public_id=ID)
    assert "already exists" in str(errors(serializer(Order), public_id=str(ID)))
    assert errors(serializer(Order)) == {}
    assert errors(serializer(Bookmark), post=str(ID), order=str(ID)) == {}
    assert "rounded" in str(errors(serializer(Bookmark), post=ID, order=float(ID)))
    assert list(errors(serializer(DiscordMessage))) == ["id"]


def errors(serializer_class, **data):
    incoming = serializer_class(data=data)
    incoming.is_valid()
    return incoming.errors


def test_fields_declared_by_hand(post):
    class ByHand(serializers.Serializer):
        id = SnowflakeIdField()
        tags = SnowflakeRelatedField(queryset=Tag.objects.all(), many=True)
        created = SnowflakeCreatedAtField()

    expected = {"id": str(ID), "tags": [str(ID + 2)], "created": "2022-06-28T16:07:40.105000Z"}
    assert ByHand(post).data == expected
    incoming = ByHand(data=expected)
    assert incoming.is_valid()
    assert incoming.validated_data == {"id": ID, "tags": [post.tags.get()]}


def test_the_creation_time_follows_the_fields_layout_and_makes_up_none():
    class Times(serializers.Serializer):
        created = SnowflakeCreatedAtField(source="id")

    assert Times(DiscordMessage(id=175928847299117063)).data["created"].startswith("2016-04-30")
    assert Times({"id": ID}).data["created"].startswith("2022-06-28")
    assert Times(Post(id=5)).data["created"] is None


def test_hyperlinked(post):
    linked = serializer(Post, ["url", "id", "author_id"], SnowflakeHyperlinkedModelSerializer)
    assert linked(post, context={"request": None}).data == {
        "url": f"/api/posts/{ID}/",
        "id": str(ID),
        "author_id": str(ID + 1),
    }


def test_id_str(post):
    data = serializer(Post, ["id", "author"], id_str=True)(post).data
    assert list(data.items()) == [("id", ID), ("id_str", str(ID)), ("author", str(ID + 1))]


def test_a_composite_key_is_a_list():
    data = serializer(Line)(Line(tenant=7, id=ID, total=1)).data
    assert data == {"pk": [7, str(ID)], "tenant": 7, "id": str(ID), "total": 1}


def test_the_object_id_of_a_generic_relation_is_a_string():
    photo = Photo.objects.create(id=ID)
    photo.labels.add("sunset")
    item = WideTaggedItem.objects.get()
    tagged = serializer(WideTaggedItem, ["object_id"])
    assert tagged(item).data == {"object_id": str(ID)}
    assert not tagged(item, data={"object_id": float(ID)}).is_valid()
