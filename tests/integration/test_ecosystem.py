import json
from datetime import UTC, datetime

import factory
import pytest
from django.core import serializers
from django.core.management import call_command
from freezegun import freeze_time
from model_bakery import baker

from tests.testapp.models import Comment, Photo, Poll, Post, Tag


class PostFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Post


class CommentFactory(factory.django.DjangoModelFactory):
    post = factory.SubFactory(PostFactory)

    class Meta:
        model = Comment


@pytest.mark.django_db
def test_factory_boy_and_model_bakery():
    built = CommentFactory.build()
    assert built.post_id == built.post.id > 10**18
    made = [*CommentFactory.create_batch(2), baker.make(Comment)]
    made += baker.make(Comment, post=made[0].post, _quantity=2, _bulk_create=True)
    assert [comment.id for comment in made] == [c.id for c in Comment.objects.order_by("id")]
    assert baker.prepare(Post).id > made[-1].id > 10**18


def test_simple_history(database):
    photo = Photo.objects.create(caption="a")
    photo.caption = "b"
    photo.save()
    assert list(photo.history.values_list("id", "caption")) == [(photo.id, "b"), (photo.id, "a")]
    assert not Photo.history.model._meta.get_field("id").clone().primary_key


def test_taggit_with_a_wide_object_id(database):
    photo = Photo.objects.create()
    photo.labels.add("snow")
    assert Photo.objects.get(labels__name="snow") == photo


def test_a_narrow_generic_key_is_warned_of(site):
    site.settings(
        INSTALLED_APPS=["django.contrib.contenttypes", "taggit", "django_snowflake", "app"]
    )
    assert "no issues" in site.manage("check")
    site.models("narrow_generic_keys")
    output = site.try_manage("check").stderr
    assert output.count("W003") == 1
    assert "(2): taggit.TaggedItem.object_id, app.Like.object_id." in output
    assert '"WIDEN": ["taggit.TaggedItem.object_id", "app.Like.object_id"]' in output


@pytest.mark.parametrize("kind", ["json", "xml"])
def test_fixtures(database, tmp_path, kind):
    poll = Poll.objects.create(title="a")
    poll.tags.add(tag := Tag.objects.create())
    path = tmp_path / f"rows.{kind}"
    path.write_text(serializers.serialize(kind, [tag, Post.objects.get(), poll]))
    Post.objects.update(title="b")
    poll.tags.clear()
    call_command("loaddata", path, database=database.alias, verbosity=0)
    assert list(Poll.objects.values_list("id", "title", "tags")) == [(poll.id, "a", tag.id)]


@pytest.mark.django_db
def test_a_fixture_without_keys_gets_new_ones(tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps([{"model": "testapp.post", "fields": {}}] * 2))
    call_command("loaddata", tmp_path / "rows.json", verbosity=0)
    assert Post.objects.filter(id__gt=10**18).count() == 2


def test_freezegun():
    with freeze_time("2020-02-02 10:00:00.123") as clock:
        first, second = Post(), Post()
        clock.move_to("2015-01-01")
        assert Post().decoded_id.created_at == datetime(2015, 1, 1, tzinfo=UTC)
    assert first.id < second.id
    assert second.decoded_id.created_at == datetime(2020, 2, 2, 10, 0, 0, 123000, UTC)


@pytest.mark.parametrize(
    "runner", ["django test --parallel 2", "pytest -n 2 -p no:randomly app/tests.py"]
)
@pytest.mark.slow
def test_a_projects_parallel_tests_take_no_lease(site, runner):
    site.install("app/tests.py", "parallel_tests")
    done = site.run(*runner.split())
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 passed" in done.stdout or "Ran 2 tests" in done.stderr
    assert not list(site.folder.glob("*snowflake*"))
