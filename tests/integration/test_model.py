import pytest
from django.db import IntegrityError, transaction
from django.test.utils import CaptureQueriesContext

from django_snowflake import decode
from tests.testapp.models import Comment, Post


def test_id_is_a_plain_int_before_save():
    post = Post()
    assert type(post.id) is int
    assert post.pk == post.id < Post().id
    assert post.decoded_id == decode(post.id)


def test_save_is_one_insert(database):
    with CaptureQueriesContext(database) as queries:
        post = Post(title="a")
        id_ = post.id
        post.save()
    assert [query["sql"].split()[0] for query in queries] == ["INSERT"]
    assert Post.objects.get().id == post.id == id_


def test_a_graph_is_wired_unsaved_and_bulk_created(database):
    posts = [Post(title=str(n)) for n in range(5)]
    comments = [Comment(post=post, text=post.title) for post in posts for _ in range(3)]
    assert comments[0].post_id == posts[0].id
    with CaptureQueriesContext(database) as queries:
        Post.objects.bulk_create(posts)
        Comment.objects.bulk_create(comments)
    assert len(queries) == 2
    pairs = Comment.objects.order_by("id").values_list("text", "post__title")
    assert list(pairs) == [(comment.text, comment.text) for comment in comments]


def test_a_duplicate_is_loud_and_overwrites_nothing(database):
    post = Post.objects.create(title="first")
    with pytest.raises(IntegrityError), transaction.atomic(database.alias):
        Post(id=post.id, title="second").save()
    assert Post.objects.get().title == "first"


def test_a_deferred_and_a_refreshed_instance(database):
    post = Post.objects.create(title="a")
    loaded = Post.objects.only("views").get()
    loaded.refresh_from_db()
    assert (loaded.id, loaded.title) == (post.id, "a")
