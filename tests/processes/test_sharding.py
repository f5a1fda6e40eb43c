"""Routing, with IDs from Django on two SQLite files and from functions on PostgreSQL."""

from collections import Counter
from uuid import UUID

import pytest

from django_snowflake import Layout
from django_snowflake.sharding import shard_for
from tests.support import sharded
from tests.support.site import RemoteError, Site, sqlite

EAST, WEST = 3, 1001  # Users


@pytest.fixture(scope="module", params=["sharded", "instagram"])
def project(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharded")
    if request.param == "sharded":
        databases, shards = [sqlite(folder / name) for name in ("east", "west")], None
    else:  # With 14 shards too, these users are in the east and the west.
        server = request.getfixturevalue("postgresql")
        databases, shards = (
            [server.new_database() for _ in range(2)],
            {"0-6": "east", "7-13": "west"},
        )
    with Site(folder) as site:
        sharded.set_up(site, *databases, request.param, shards)
        yield sharded.start(site)
    for database in databases if shards else ():
        server.drop_database(database["NAME"])


@pytest.fixture
def run(project):
    """Runs code in the project, which has one photo in each database."""
    project(f"""
        for model in (Photo, Album, Notice):
            [part.delete() for part in model.objects.per_database()]
        east, west = [Photo.objects.create(user_id=user) for user in ({EAST}, {WEST})]
    """)
    return project


def refused(run, error, *snippets):
    for code in snippets:
        with pytest.raises(RemoteError, match=error):
            run(code)


def test_the_worked_example(settings):
    settings.SNOWFLAKE = {"LAYOUT": "instagram", "SHARDS": {range(2000): "default"}}
    layout = Layout.preset("instagram")
    assert shard_for(31341) == 1341
    composed = layout.compose(layout.epoch + 1387263000, shard=1341, sequence=5001 % 1024)
    assert composed == 11637205501278089


def test_other_keys_spread_evenly_by_a_rule_that_never_changes(settings):
    settings.SNOWFLAKE = {"LAYOUT": "sharded", "SHARDS": {range(16): "default"}}
    assert [shard_for(key) for key in ("a", "김", UUID(int=1), 2**40, 2**40 - 1)] == [
        15,
        4,
        8,
        1,
        15,
    ]
    assert max(Counter(shard_for(n << 41) for n in range(16_000)).values()) < 1100
    with pytest.raises(TypeError, match="not float"):
        shard_for(1.0)


def test_an_id_is_there_once_the_shard_key_is(run):
    if run("Photo._meta.pk.db_returning"):
        assert run(f"Photo(user_id={WEST}).id") is None
        return
    assert run("photo = Photo(); photo.id") is None
    assert run(f"""
        import copy, pickle
        blank = pickle.loads(pickle.dumps(photo))
        photo.user_id = blank.user_id = 31341
        twin = copy.deepcopy(photo)
        connections.close_all()
        comment = Comment(photo=photo)
        shards = [each.decoded_id.shard for each in (photo, comment, blank)]
        ids = [Photo(user_id=user).id for user in ({WEST}, {EAST}) * 300]
        unopened = all(each.connection is None for each in connections.all())
        shards, twin.id == photo.id != blank.id, ids == sorted(set(ids)), unopened
    """) == [[1341] * 3, True, True, True]


def test_instances_find_their_database(run):
    assert run("stored(Photo), west._state.db") == [[1, 1], "west"]
    assert run(f"west.decoded_id.shard == shard_for({WEST})")
    run("copy = Photo.objects.get(pk=str(west.pk)); copy.title = 'new'; copy.save()")
    assert run("west.refresh_from_db(); west.title") == "new"
    assert run("Photo.objects.only('id').get(id=west.id).title") == "new"
    assert run("copy.pk = None; copy.save(); stored(Photo)") == [1, 2]
    assert run("west.comments.create(); west.delete(); stored(Photo), stored(Comment)") == [
        [1, 1],
        [0, 0],
    ]
    assert run(f"video = Video.objects.create(user_id={WEST}); stored(Video)") == [0, 1]
    assert run("Video.objects.get(pk=video.pk).user_id") == WEST


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        (f"user_id={WEST}", 1),
        (f"user_id='{WEST}', title=''", 1),
        (f"user_id__in=[{WEST}, {WEST + 1}]", 1),
        (f"models.Q(user_id={WEST + 1}) | models.Q(pk=west.pk)", 1),
        ("id__shard=west.decoded_id.shard", 1),
        ("comments=comment", 1),
        (f"pk=east.pk, user_id={WEST}", 0),
        ("pk__in=[]", 0),
        ("pk=float(west.pk)", 0),
        ("pk=2**63 - 1", 0),
    ],
)
def test_conditions_that_name_a_database(run, condition, count):
    run("comment = west.comments.create()")
    assert run(f"Photo.objects.filter({condition}).count()") == count


def test_a_query_that_names_no_shard_raises(run):
    refused(
        run,
        "ShardError: .*app.Photo names no shard.*across_shards",
        "list(Photo.objects.all())",
        "Photo.objects.count()",
        "Photo.objects.filter(title='').exists()",
        f"Photo.objects.exclude(user_id={EAST}).first()",
        f"Photo.objects.filter(models.Q(user_id={EAST}) | models.Q(title='')).first()",
        "Photo.objects.filter(pk__gt=east.pk).first()",
        "Photo.objects.filter(user_id=models.F('id')).first()",
        "Photo.objects.filter(pk__in=Comment.objects.values('photo')).first()",
        "Photo.objects.update(title='')",
        "Photo.objects.all().delete()",
        "Photo.objects.in_bulk()",
        "Photo.objects.get_or_create(title='')",
        "list(Photo.objects.raw('SELECT id FROM app_photo'))",
    )
    refused(
        run,
        r"ShardError: .*spans the databases \['east', 'west'\]",
        "list(Photo.objects.filter(pk__in=[east.pk, west.pk]))",
        "list(Photo.objects.filter(pk=east.pk).union(Photo.objects.filter(pk=west.pk)))",
        "models.prefetch_related_objects([east, west], 'comments')",
        """
        comments = [Comment.objects.get(pk=photo.comments.create().pk) for photo in (east, west)]
        models.prefetch_related_objects(comments, 'photo')
        """,
    )
    assert run("list(Photo.objects.none()), Photo.objects.using('west').count()") == [[], 1]


def test_relations(run):
    assert run(f"""
        album = west.albums.create(user_id={WEST})
        first = west.comments.create()
        second, _ = west.comments.get_or_create(text="second")
        first.comment_set.add(second)
        found = Comment.objects.prefetch_related("photo__albums").get(quoted=first)
        [found.photo == west, list(found.photo.albums.all()) == [album], album.photo_set.count()]
    """) == [True, True, 1]
    assert run("first.delete(); west.albums.clear(); west.comments.get().quoted") is None
    assert run("""
        west.team = team = Team.objects.create()
        west.save()
        report = Report.objects.get(pk=Report.objects.create(photo=west).pk)
        notice = team.notice_set.create()
        [report.photo.team == team, west.report_set.count(), team.notice_set.get() == notice]
    """) == [True, 1, True]


def test_bulk_methods_split_by_database(run):
    run(f"photos = Photo.objects.bulk_create(Photo(user_id=n) for n in [{EAST}, {WEST}, {WEST}])")
    run("Comment.objects.bulk_create(Comment(photo=photo) for photo in photos) and None")
    assert run("stored(Photo), stored(Comment)") == [[2, 3], [1, 2]]
    run("for photo in photos: photo.title = 'x'")
    assert run("Photo.objects.bulk_update(photos, ['title', 'user_id'])") == 3
    found = "Photo.objects.in_bulk([photo.pk for photo in photos] + [5, None, 2**63 - 1])"
    assert run(f"[photo.title for photo in {found}.values()]") == ["x"] * 3
    assert run("Photo.objects.update_or_create(pk=west.pk, defaults={'title': 'y'})[1]") is False


def test_reading_across_shards_in_id_order(run):
    ids = run(f"""
        more = [time.sleep(0.002) or Photo.objects.create(user_id=n) for n in [{WEST}, {EAST}] * 6]
        sorted(photo.id for photo in [east, west, *more])
    """)
    merged = "[photo.id for photo in Photo.objects.{}.across_shards(chunk_size=3)]".format
    assert run(merged("all()")) == run(merged("order_by('-id').reverse()")) == ids
    assert run(merged("order_by('-pk')")) == ids[::-1]
    assert len(run(merged(f"filter(user_id={WEST})"))) == 7
    assert run("[part.count() for part in Photo.objects.per_database()]") == [7, 7]
    assert run("""
        from django.test.utils import CaptureQueriesContext
        with CaptureQueriesContext(connections["west"]) as queries:
            next(Photo.objects.across_shards(chunk_size=3))
        [query["sql"][-7:] for query in queries]
    """) == ["LIMIT 3"]
    refused(run, "across_shards", *map(merged, ["order_by('title')", "all()[:3]", "values()"]))


def test_a_row_never_leaves_its_shard_or_points_out_of_it(run):
    run(f"comment = east.comments.create(); near = Album.objects.create(user_id={EAST + 1})")
    refused(
        run,
        "ShardMismatch",
        f"moved = Photo.objects.get(pk=east.pk); moved.user_id = {WEST}; moved.save()",
        "Photo.objects.bulk_update([moved], ['user_id'])",
        f"Photo.objects.filter(pk=east.pk).update(user_id={EAST + 1})",
        "Photo.objects.filter(pk=east.pk).update(user_id=models.F('user_id') + 1)",
        f"Photo.objects.create(id=east.id + 1, user_id={WEST})",
        "west.comments.create(quoted=comment)",
        "Comment.objects.bulk_create([Comment(photo=west, quoted_id=comment.id)])",
        "Comment.objects.create(photo_id=2**63 - 1)",
        "east.albums.add(near)",
        "near.photo_set.add(east.pk)",
        "Comment.objects.filter(pk=comment.pk).update(photo=west)",
    )
    refused(run, "Set its shard key, user_id", "Photo().save()", "Photo.objects.create()")
    refused(run, "in the database 'east', not 'west'", "east.save(using='west')")
    refused(run, "ValidationError.*user_id names shard", "moved.full_clean()")
    assert run("stored(Photo), stored(Comment), east.albums.count()") == [[1, 1], [1, 0], 0]


def test_drf(run):
    run("""
        from rest_framework.test import APIClient
        api = APIClient()
        url = f"/comments/{api.post('/comments/', {'photo': str(west.id)}).data['id']}/"
    """)
    assert run("api.patch(url, {'text': 'hi'}).status_code, west.comments.get().text") == [
        200,
        "hi",
    ]
    assert run("api.get(url, HTTP_ACCEPT='text/html').status_code") == 200
    assert run("api.patch(url, {'photo': east.id}).status_code") == 400
    assert run("[api.get(f'/comments/{n}/').status_code for n in (1, 2**63 - 1, 'x')]") == [404] * 3
    assert run("api.delete(url).status_code, stored(Comment)") == [204, [0, 0]]


def test_admin(run):
    run(f"""
        from django.contrib.auth.models import User
        from django.test import Client
        client = Client()
        client.force_login(User.objects.get_or_create(is_staff=True, is_superuser=True)[0])
        page = lambda path: client.get(f"/admin/app/{{path}}", follow=True).text
        def post(path, **more):
            return client.post(f"/admin/app/{{path}}", form | more, follow=True).text
        form = {{"user_id": {WEST}, "comments-INITIAL_FORMS": 0, "comments-TOTAL_FORMS": 1}}
        form["comments-0-text"] = "inline"
    """)
    shown = "[str(photo.id) in page({}) for photo in (east, west)]".format
    assert run(shown("'photo/'")) == [True, False]
    assert run(shown("'photo/?database=west'")) == [False, True]
    assert run("'/change/' in page(f'photo/?q={west.id}')")
    assert "Add photo" in run("page('photo/add/') + page('comment/add/')")
    assert "was added" in run("post('photo/add/')")
    assert "was changed" in run("post(f'photo/{west.id}/change/', title='new')")
    assert run("stored(Photo), stored(Comment)") == [[1, 2], [0, 2]]
    assert "Changed" in run("page(f'photo/{west.id}/history/')")
    assert "never changes shard" in run(f"post(f'photo/{{west.id}}/change/', user_id={EAST})")
    run(f"album = Album.objects.create(user_id={WEST + 1})")
    assert "Link only rows of one shard" in run("post('photo/add/', albums=album.id)")
    assert "This field is required" in run("post('photo/add/', user_id='')")
    assert "exist" in run("page('photo/nonsense/change/')")
    assert "was deleted" in run("post(f'photo/{west.id}/delete/', post='yes')")
    assert run("stored(Photo), stored(Comment)") == [[1, 1], [0, 1]]


def test_each_table_is_only_where_it_belongs(run):
    tables = run("{db: connections[db].introspection.table_names() for db in connections}")
    assert {"app_team", "auth_user"} <= set(tables["default"]) - set(tables["west"])
    assert {"app_photo", "app_photo_albums"} <= set(tables["west"]) - set(tables["default"])


def test_checks(site):
    site.models("""
        from django_snowflake.sharding import ShardedModel

        class Plain(SnowflakeModel):
            pass

        class Keyless(ShardedModel):
            pass

        class Account(ShardedModel):
            name = models.CharField(max_length=20, unique=True)
            email = models.EmailField(unique=True)
            plain = models.ForeignKey(Plain, models.CASCADE, related_name="+")
            many = models.ManyToManyField(Plain)
            boss = models.ForeignKey("self", models.CASCADE, to_field="name")
            shard_key = "name"
    """)
    output = site.refusal("check")
    for text in ["need shards", "need the router", "Keyless has no usable shard key"]:
        assert text in output
    assert [output.count(code) for code in ("E009", "W004")] == [3, 1]
    assert "email can be kept unique only" in output
    site.snowflake(LAYOUT="instagram", SHARDS={"0-9": "default"})
    output = site.refusal("check")
    assert "'default' is not PostgreSQL" in output
    assert "app.Plain.id: (django_snowflake.E005)" in output


def test_a_project_without_them_imports_no_optional_part(site):
    modules = site.process()("""
        from django.core.management import call_command
        import django_snowflake.admin, django_snowflake.rest_framework
        call_command("migrate", run_syncdb=True, skip_checks=False)
        Post.objects.create()
        [name.split(".")[1] for name in sys.modules if name.startswith("django_snowflake.")]
    """)
    assert not {"postgres", "sharding", "tickets"} & set(modules)
