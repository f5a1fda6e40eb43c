"""Adopting snowflake keys in a project that already has data."""

from datetime import datetime, timedelta

import pytest

from django_snowflake import Layout, decode
from tests.conftest import on
from tests.support.site import RemoteError, together

MODELS = """
from django.contrib.contenttypes.fields import GenericForeignKey

class Tag({base}):
    pass

class Post({base}):
    written = models.DateTimeField(null=True)
    title = models.CharField(max_length=20, default="")
    parent = models.ForeignKey("self", models.CASCADE, null=True)
    tags = models.ManyToManyField(Tag)
    {extra}

class Poll(Post):
    pass

class Vote(models.Model):
    poll = models.ForeignKey(Poll, models.CASCADE)
    post_number = models.BigIntegerField()

class Like(models.Model):
    content_type = models.ForeignKey("contenttypes.ContentType", models.CASCADE)
    object_id = models.{object_id}
    target = GenericForeignKey()
"""

FILL = """
    from datetime import datetime
    when = lambda text: datetime.fromisoformat(f"2020-01-01T00:00:{{text}}Z")
    tag = Tag.objects.create(id={one})
    first = Post.objects.create(id={one}, title="first", written=when("09.5"))
    poll = Poll.objects.create(id={two}, title="poll", parent=first, written=when("02"))
    poll.tags.add(tag)
    Vote.objects.create(poll=poll, post_number=first.pk)
    for target in (first, poll, tag):
        Like.objects.create(target=target)
"""

RELATIONS = """
    poll = Vote.objects.get().poll
    liked = [like.target for like in Like.objects.order_by("id")]
    names = [getattr(target, "title", type(target).__name__) for target in liked]
    numbered = Vote.objects.get().post_number == poll.parent_id
    [poll.title, poll.parent.title, poll.tags.count(), names, numbered]
"""
INTACT = ["poll", "first", 1, ["first", "poll", "Tag"], True]
IDS = "dict(Post.objects.values_list('title', 'id'))"


def change(site, base, extra="", object_id="BigIntegerField()"):
    site.settings(INSTALLED_APPS=["django.contrib.contenttypes", "django_snowflake", "app"])
    site.models(MODELS.format(base=base, extra=extra, object_id=object_id))
    site.manage("makemigrations", "app", "--noinput")


def add_migration(site, operations, atomic=True):
    last = max(path.stem for path in site.folder.glob("app/migrations/0*.py"))
    site.migration(f"{int(last[:4]) + 1:04}_step", operations, atomic)


MIGRATE = "from django.core.management import call_command; call_command('migrate', {})".format


@on()
@pytest.mark.parametrize("auto_field", ["AutoField", "BigAutoField"])
def test_plain_migrations_keep_everything_and_can_go_back(site, auto_field):
    site.settings(DEFAULT_AUTO_FIELD=f"django.db.models.{auto_field}")
    change(site, "models.Model")
    old = site.process()
    old(MIGRATE(""))
    old(FILL.format(one=None, two=None))
    change(site, "SnowflakeModel")
    new = site.process()
    new(MIGRATE(""))
    assert (new(RELATIONS), new(IDS)) == (INTACT, {"first": 1, "poll": 2})
    newest = new("""
        poll = Poll.objects.create(title="new", parent_id=1)
        poll.tags.add(Tag.objects.create())
        Vote.objects.create(poll=poll, post_number=0).delete()
        Post.objects.latest("id").title, poll.id
    """)
    assert newest[0] == "new"

    if auto_field == "AutoField":  # Its column is too narrow for the new rows.
        new("poll.tags.all().delete(); poll.delete()")
    new(MIGRATE("'app', '0001'"))
    highest = old("connection.close(); Post.objects.latest('id').id")
    assert (
        old("Post.objects.create().id") > highest == (2 if auto_field == "AutoField" else newest[1])
    )
    assert old(RELATIONS) == INTACT


@on("postgresql")
def test_a_rolling_deploy_with_old_and_new_code_writing_at_once(site):
    change(site, "models.Model")
    old = site.process()
    old(MIGRATE(""))
    change(site, "SnowflakeModel")
    new = site.process()
    counted, issued = together([old, new], "[Poll.objects.create().id for _ in range(150)]")
    assert counted == list(range(1, 151))
    new(MIGRATE(""))
    assert new("list(Poll.objects.order_by('id').values_list('id', flat=True))") == counted + issued


@on()
def test_adding_a_column_to_a_populated_table(site):
    change(site, "models.Model")
    site.migrate()
    site.process()("Post.objects.bulk_create(Post() for _ in range(250)) and None")

    change(site, "models.Model", "code = SnowflakeField(primary_key=False)")
    assert "would give them all the same one" in site.refusal("migrate")
    next(site.folder.glob("app/migrations/0002*")).unlink()

    change(site, "models.Model", "code = SnowflakeField(primary_key=False, null=True, unique=True)")
    add_migration(site, "FillIds('post', 'code', batch_size=100)", atomic=False)
    process = site.process()
    with pytest.raises(RemoteError, match="cut short"):
        process(f"""
            def fail_late(execute, sql, params, many, context):
                if many and Post.objects.filter(code=None).count() == 50:
                    raise RuntimeError("cut short")
                return execute(sql, params, many, context)

            with connection.execute_wrapper(fail_late):
                {MIGRATE("")}
        """)
    codes = "list(Post.objects.order_by('id').values_list('code', flat=True))"
    partial = process(codes)
    assert partial.count(None) == 50

    change(site, "models.Model", "code = SnowflakeField(primary_key=False, unique=True)")
    assert "app.Post.code: 50 of 50 rows filled" in site.manage("migrate")
    filled = process(codes)
    assert filled[:200] == partial[:200]
    assert filled == sorted(set(filled))


@on()
@pytest.mark.parametrize("object_id", ["BigIntegerField()", "CharField(max_length=40)"])
def test_backdating_rewrites_every_reference_and_can_go_back(site, object_id):
    change(site, "SnowflakeModel", object_id=object_id)
    process = site.process()
    process(MIGRATE(""))
    process(FILL.format(one=1, two=2))
    live = process("Post.objects.create(title='live').id")
    add_migration(site, "BackdateIds('post', 'written', also=['app.Vote.post_number'])")
    process(MIGRATE(""))
    ids = {
        title: Layout().compose(f"2020-01-01T00:00:{time}Z", worker_id=1023)
        for title, time in (("first", "09.5"), ("poll", "02"))
    }
    assert (process(RELATIONS), process(IDS)) == (INTACT, ids | {"live": live})
    process("from django_snowflake.operations import backdated_id")
    assert process("backdated_id(Poll, '2'), backdated_id(Post, 3)") == [ids["poll"], None]

    process(MIGRATE("'app', '0001'"))
    assert (process(RELATIONS), process(IDS)) == (INTACT, {"first": 1, "poll": 2, "live": live})


@on()
@pytest.mark.parametrize("use_tz", [True, False])
def test_backdating_spills_over_full_ticks_and_around_taken_ids(site, use_tz):
    layout = Layout(sequence_bits=2, tick_ms=10, order=("sequence", "worker"), epoch=1500000000003)
    site.snowflake(LAYOUT=layout)
    site.settings(USE_TZ=use_tz, TIME_ZONE="America/Sao_Paulo")
    change(site, "SnowflakeModel")
    start = datetime.fromisoformat("2020-06-01T00:00:00.003-03:00")

    def slot(number):
        moment = start + timedelta(milliseconds=number // 4 * 10)
        return layout.compose(moment, worker_id=1023, sequence=number % 4)

    taken = [slot(n) for n in (0, 2, 3, 4, 7, 12, 13, 41)]
    offsets = [100, 9, 0, 0, 0, 0, 0, 10, 30, 100, 29]  # In ms, for the rows 1, 2, 3 and so on.
    process = site.process()
    process(MIGRATE(""))
    process(f"""
        from datetime import datetime, timedelta
        start = datetime.fromisoformat("{start if use_tz else start.replace(tzinfo=None)}")
        for id_, ms in enumerate({offsets}, 1):
            Post.objects.create(id=id_, title=id_, written=start + timedelta(milliseconds=ms))
        Post.objects.bulk_create(Post(id=id_, title="taken") for id_ in {taken}) and None
    """)
    add_migration(site, "BackdateIds('post', 'written')")
    process(MIGRATE(""))
    ids = process(IDS)
    in_time_order = [ids[str(row)] for row in (3, 4, 5, 6, 7, 2, 8, 11, 9, 1, 10)]
    assert in_time_order == [slot(n) for n in (1, 5, 6, 8, 9, 10, 11, 14, 15, 40, 42)]


@on()
def test_backdating_refuses_up_front_or_changes_nothing(site):
    change(site, "SnowflakeModel", object_id="IntegerField()")
    add_migration(site, "BackdateIds('post', 'written')")
    process = site.process()
    process(MIGRATE("'app', '0001'"))
    process("""
        times = [None] * 12 + ["2001-01-01T00:00Z", "2999-01-01T00:00Z", "2020-01-01T00:00Z"]
        posts = Post.objects.bulk_create(Post(id=n, written=t) for n, t in enumerate(times, 1))
        Like.objects.create(target=posts[0]) and None
    """)
    named = (
        r"NULL in the rows 1, 2, .*10 and 2 more; .* epoch in the rows 13; .* future in the rows 14"
    )
    with pytest.raises(RemoteError, match=named):
        process(MIGRATE(""))
    process("Post.objects.update(written=times[-1])")
    with pytest.raises(RemoteError, match=r"app.Like.object_id cannot hold"):
        process(MIGRATE(""))
    process("Like.objects.all().delete()")
    with pytest.raises(RemoteError, match="cut short"):
        process(f"""
            def fail_last(execute, sql, params, many, context):
                if sql.startswith("UPDATE") and "app_vote" in sql:
                    raise RuntimeError("cut short")
                return execute(sql, params, many, context)

            with connection.execute_wrapper(fail_last):
                {MIGRATE("")}
        """)
    assert process("Post.objects.latest('id').id") == 15
    process(MIGRATE(""))
    assert decode(process("Post.objects.earliest('id').id")).created_at.year == 2020


def test_operations_that_are_pointed_at_the_wrong_thing(site):
    change(site, "SnowflakeModel")
    process = site.process()
    for operation, cause in [
        ("BackdateIds('poll', 'written')", "name the parent model"),
        ("BackdateIds('post', 'title')", "no DateTimeField named title"),
        ("FillIds('post', 'title')", "issues no IDs"),
        ("FillIds('post', 'id', batch_size=0)", "at least 1"),
    ]:
        add_migration(site, operation)
        with pytest.raises(RemoteError, match=cause):
            process(f"sys.modules.pop('app.migrations.0002_step', None); {MIGRATE('')}")
        (site.folder / "app/migrations/0002_step.py").unlink()
