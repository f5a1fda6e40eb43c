"""A project with every kind of relation, at each stage of its adoption."""

from datetime import datetime

from tests.support.remote import app

INTACT = ["poll", "first", 1, ["first", "poll", "Tag"], True]


def fill(one=None, two=None):
    def when(seconds):
        return datetime.fromisoformat(f"2020-01-01T00:00:{seconds}Z")

    tag = app.Tag.objects.create(id=one)
    first = app.Post.objects.create(id=one, title="first", written=when("09.5"))
    poll = app.Poll.objects.create(id=two, title="poll", parent=first, written=when("02"))
    poll.tags.add(tag)
    app.Vote.objects.create(poll=poll, post_number=first.pk)
    for target in (first, poll, tag):
        app.Like.objects.create(target=target)


def relations():
    poll = app.Vote.objects.get().poll
    liked = [like.target for like in app.Like.objects.order_by("id")]
    names = [getattr(target, "title", type(target).__name__) for target in liked]
    numbered = app.Vote.objects.get().post_number == poll.parent_id
    return [poll.title, poll.parent.title, poll.tags.count(), names, numbered]


def ids_by_title():
    return dict(app.Post.objects.values_list("title", "id"))


def change(site, *, early, code=None, object_id="big"):
    """Give the models SnowflakeModel as their base, or the field `code`, and make the migration."""
    site.settings(
        INSTALLED_APPS=["django.contrib.contenttypes", "django_snowflake", "app"],
        BLOG={"early": early, "code": code, "object_id": object_id},
    )
    site.models("blog")
    site.manage("makemigrations", "app", "--noinput")


AUTO_FIELD = "django_snowflake.fields.SnowflakeAutoField"
BIG_AUTO_FIELD = "django.db.models.BigAutoField"
