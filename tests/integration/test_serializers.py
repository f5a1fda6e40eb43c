import pytest

from django_snowflake.rest_framework import SnowflakeModelSerializer
from tests.testapp.models import Author, Post, Tag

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
