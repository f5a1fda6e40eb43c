"""Routing, with IDs from Django on two SQLite files and from functions on PostgreSQL."""

import html
import re
import sys
import time
from collections import Counter
from contextlib import ExitStack
from functools import cache, partial
from importlib import import_module
from random import Random
from uuid import UUID

import pytest
from django.core.management import call_command
from django.db import connections, models
from django.db.models import Exists, F, OuterRef, Q, Subquery, Window
from django.db.models.functions import RowNumber
from django.forms import modelform_factory

from django_snowflake import Layout
from django_snowflake.sharding import ShardError, shard_for
from tests.support import sharded
from tests.support.process import RemoteError
from tests.support.remote import app, kept
from tests.support.sharded import stored
from tests.support.site import Site, sqlite

EAST, WEST = 3, 1001  # Users


@pytest.fixture(scope="session")
def projects(request, tmp_path_factory):
    """Gives the process of the project with a layout. Each is set up once, when first wanted."""

    @cache
    def project(layout):
        folder = tmp_path_factory.mktemp(layout)
        if layout == "sharded":
            databases, shards = [sqlite(folder / name) for name in ("east", "west")], None
        else:  # With 14 shards too, these users are in the east and the west.
            server = request.getfixturevalue("postgresql")
            databases, shards = (
                [server.new_database() for _ in "ew"],
                {"0-6": "east", "7-13": "west"},
            )
            for database in databases:
                stack.callback(server.drop_database, database["NAME"])
        site = stack.enter_context(Site(folder))
        sharded.set_up(site, *databases, layout, shards)
        return site.process()

    with ExitStack() as stack:
        yield project


@pytest.fixture(params=["sharded", "instagram"])
def run(request, projects):
    """Runs code in the project, which has one photo in each database."""
    project = projects(request.param)

    @project
    def _():
        for model in (app.Photo, app.Album, app.Notice, app.Invoice):
            [part.delete() for part in model.objects.per_database()]
        kept.east, kept.west = [app.Photo.objects.create(user_id=user) for user in (EAST, WEST)]

    return project


def refused(run, error, *attempts):
    for attempt in attempts:
        with pytest.raises(RemoteError, match=error):
            run(attempt)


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
    if run(lambda: app.Photo._meta.pk.db_returning):
        assert run(lambda: app.Photo(user_id=WEST).id) is None
        return

    def scenario():
        kept.photo = app.Photo()
        return kept.photo.id

    assert run(scenario) is None

    def set_the_shard_key():
        import copy
        import pickle

        blank = pickle.loads(pickle.dumps(kept.photo))
        kept.photo.user_id = blank.user_id = 31341
        twin = copy.deepcopy(kept.photo)
        connections.close_all()
        comment = app.Comment(photo=kept.photo)
        shards = [each.decoded_id.shard for each in (kept.photo, comment, blank)]
        ids = [app.Photo(user_id=user).id for user in (WEST, EAST) * 300]
        unopened = all(each.connection is None for each in connections.all())
        return shards, twin.id == kept.photo.id != blank.id, ids == sorted(set(ids)), unopened

    assert run(set_the_shard_key) == [[1341] * 3, True, True, True]


def test_instances_find_their_database(run):
    @run
    def _():
        west, photos = kept.west, app.Photo.objects
        assert (stored(app.Photo), west._state.db) == ([1, 1], "west")
        assert west.decoded_id.shard == shard_for(WEST)
        copy = photos.get(pk=str(west.pk))
        copy.title = "new"
        copy.save()
        west.refresh_from_db()
        assert west.title == photos.only("id").get(id=west.id).title == "new"
        copy.pk = None
        copy.save()
        assert stored(app.Photo) == [1, 2]
        west.comments.create()
        west.delete()
        assert (stored(app.Photo), stored(app.Comment)) == ([1, 1], [0, 0])
        video = app.Video.objects.create(user_id=WEST)
        assert stored(app.Video) == [0, 1]
        assert app.Video.objects.get(pk=video.pk).user_id == WEST


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        (lambda: Q(user_id=WEST), 1),
        (lambda: Q(user_id=str(WEST), title=""), 1),
        (lambda: Q(user_id__in=[WEST, WEST + 1]), 1),
        (lambda: Q(user_id=WEST + 1) | Q(pk=kept.west.pk), 1),
        (lambda: Q(id__shard=kept.west.decoded_id.shard), 1),
        (lambda: Q(comments=kept.west.comments.create()), 1),
        (lambda: Q(pk=kept.east.pk, user_id=WEST), 0),
        (lambda: Q(pk__in=[]), 0),
        (lambda: Q(pk=float(kept.west.pk)), 0),
        (lambda: Q(pk=2**63 - 1), 0),
    ],
)
def test_conditions_that_name_a_database(run, condition, count):
    assert run(lambda: app.Photo.objects.filter(condition()).count()) == count


def photos(*args, **kwargs):
    return app.Photo.objects.filter(*args, **kwargs)


def test_a_query_that_names_no_shard_raises(run):
    def prefetch_the_photos_of_comments():
        made = [photo.comments.create() for photo in (kept.east, kept.west)]
        comments = [app.Comment.objects.get(pk=comment.pk) for comment in made]
        models.prefetch_related_objects(comments, "photo")

    refused(
        run,
        "ShardError: .*app.Photo names no shard.*across_shards",
        lambda: list(photos()),
        lambda: photos().count(),
        lambda: photos(title="").exists(),
        lambda: photos().exclude(user_id=EAST).first(),
        lambda: photos(Q(user_id=EAST) | Q(title="")).first(),
        lambda: photos(pk__gt=kept.east.pk).first(),
        lambda: photos(user_id=F("id")).first(),
        lambda: photos(pk__in=app.Comment.objects.values("photo")).first(),
        lambda: photos().update(title=""),
        lambda: photos().delete(),
        lambda: photos().in_bulk(),
        lambda: photos().get_or_create(title=""),
        lambda: list(photos().raw("SELECT id FROM app_photo")),
    )
    refused(
        run,
        r"ShardError: .*spans the databases \['east', 'west'\]",
        lambda: list(photos(pk__in=[kept.east.pk, kept.west.pk])),
        lambda: list(photos(pk=kept.east.pk).union(photos(pk=kept.west.pk))),
        lambda: models.prefetch_related_objects([kept.east, kept.west], "comments"),
        prefetch_the_photos_of_comments,
    )
    assert run(lambda: (list(photos().none()), photos().using("west").count())) == [[], 1]


def test_relations(run):
    @run
    def _():
        west = kept.west
        album = west.albums.create(user_id=WEST)
        first = west.comments.create()
        second, _ = west.comments.get_or_create(text="second")
        first.comment_set.add(second)
        found = app.Comment.objects.prefetch_related("photo__albums").get(quoted=first)
        assert (found.photo, list(found.photo.albums.all())) == (west, [album])
        assert album.photo_set.count() == 1
        first.delete()
        west.albums.clear()
        assert west.comments.get().quoted is None

        west.team = team = app.Team.objects.create()
        west.save()
        report = app.Report.objects.get(pk=app.Report.objects.create(photo=west).pk)
        notice = team.notice_set.create()
        assert (report.photo.team, west.report_set.count()) == (team, 1)
        assert team.notice_set.get() == notice


def test_bulk_methods_split_by_database(run):
    @run
    def _():
        made = photos().bulk_create(app.Photo(user_id=n) for n in [EAST, WEST, WEST])
        app.Comment.objects.bulk_create(app.Comment(photo=photo) for photo in made)
        assert (stored(app.Photo), stored(app.Comment)) == ([2, 3], [1, 2])
        for photo in made:
            photo.title = "x"
        assert photos().bulk_update(made, iter(["title", "user_id"])) == 3
        found = photos().in_bulk([photo.pk for photo in made] + [5, None, 2**63 - 1])
        assert [photo.title for photo in found.values()] == ["x"] * 3
        fields = {"update_fields": iter(["title"]), "unique_fields": iter(["id"])}
        photos().bulk_create(made, update_conflicts=True, **fields)
        assert stored(app.Photo) == [2, 3]
        assert photos().update_or_create(pk=kept.west.pk, defaults={"title": "y"})[1] is False


def test_reading_across_shards_in_id_order(run):
    def merged(rows):
        return [photo.id for photo in rows.across_shards(chunk_size=3)]

    @run
    def _():
        from django.test.utils import CaptureQueriesContext

        more = [time.sleep(0.002) or photos().create(user_id=n) for n in [WEST, EAST] * 6]
        ids = sorted(photo.id for photo in [kept.east, kept.west, *more])
        assert merged(photos()) == merged(photos().order_by("-id").reverse()) == ids
        assert merged(photos().order_by("-pk")) == ids[::-1]
        assert len(merged(photos(user_id=WEST))) == 7
        assert [part.count() for part in photos().per_database()] == [7, 7]
        with CaptureQueriesContext(connections["west"]) as queries:
            next(photos().across_shards(chunk_size=3))
        assert [query["sql"][-7:] for query in queries] == ["LIMIT 3"]

    refused(
        run,
        "across_shards",
        lambda: merged(photos().order_by("title")),
        lambda: merged(photos()[:3]),
        lambda: merged(photos().values()),
    )


def test_a_row_never_leaves_its_shard_or_points_out_of_it(run):
    @run
    def _():
        kept.comment = kept.east.comments.create()
        kept.near = app.Album.objects.create(user_id=EAST + 1)
        kept.moved = photos().get(pk=kept.east.pk)
        kept.moved.user_id = WEST

    def comments():
        return app.Comment.objects

    refused(
        run,
        "ShardMismatch",
        lambda: kept.moved.save(),
        lambda: photos().bulk_update([kept.moved], ["user_id"]),
        lambda: photos(pk=kept.east.pk).update(user_id=EAST + 1),
        lambda: photos(pk=kept.east.pk).update(user_id=F("user_id") + 1),
        lambda: photos().create(id=kept.east.id + 1, user_id=WEST),
        lambda: kept.west.comments.create(quoted=kept.comment),
        lambda: comments().bulk_create([app.Comment(photo=kept.west, quoted_id=kept.comment.id)]),
        lambda: comments().create(photo_id=2**63 - 1),
        lambda: kept.east.albums.add(kept.near),
        lambda: kept.near.photo_set.add(kept.east.pk),
        lambda: comments().filter(pk=kept.comment.pk).update(photo=kept.west),
    )
    refused(
        run, "Set its shard key, user_id", lambda: app.Photo().save(), lambda: photos().create()
    )
    refused(run, "in the database 'east', not 'west'", lambda: kept.east.save(using="west"))
    refused(run, "ValidationError.*user_id names shard", lambda: kept.moved.full_clean())
    assert run(lambda: [stored(app.Photo), stored(app.Comment)]) == [[1, 1], [1, 0]]
    assert run(lambda: kept.east.albums.count()) == 0


def test_drf(run):
    @run
    def _():
        from rest_framework.test import APIClient

        api, east, west = APIClient(), kept.east, kept.west
        url = f"/comments/{api.post('/comments/', {'photo': str(west.id)}).data['id']}/"
        assert api.patch(url, {"text": "hi"}).status_code == 200
        assert west.comments.get().text == "hi"
        assert api.get(url, HTTP_ACCEPT="text/html").status_code == 200
        assert api.patch(url, {"photo": east.id}).status_code == 400
        assert [api.get(f"/comments/{n}/").status_code for n in (1, 2**63 - 1, "x")] == [404] * 3
        assert (api.delete(url).status_code, stored(app.Comment)) == (204, [0, 0])


def test_admin(run):
    @run
    def _():
        client, east, west = sharded.admin_client(), kept.east, kept.west
        form = {"user_id": WEST, "comments-INITIAL_FORMS": 0, "comments-TOTAL_FORMS": 1}
        form["comments-0-text"] = "inline"

        def page(path):
            return client.get(f"/admin/app/{path}", follow=True).text

        def post(path, **more):
            return client.post(f"/admin/app/{path}", form | more, follow=True).text

        def shown(path):
            return [str(photo.id) in page(path) for photo in (east, west)]

        assert shown("photo/") == [True, False]
        assert shown("photo/?database=west") == shown("photo/") == [False, True]
        assert shown("photo/?database=east") == [True, False]
        assert "in the database west" in page(f"photo/{west.id}/change/")
        invoice = app.Invoice.objects.create(user_id=WEST)
        assert f"{invoice.id}/change/" in page(f"invoice/?database=east&q={invoice.number}")
        assert "/change/" in page(f"photo/?q={west.id}")
        assert "Add photo" in page("photo/add/") + page("comment/add/")
        listed = post("photo/add/?_changelist_filters=database%3Deast")
        assert "was added" in listed
        assert f"{west.id}/change/" in listed
        assert "was changed" in post(f"photo/{west.id}/change/", title="new")
        assert (stored(app.Photo), stored(app.Comment)) == ([1, 2], [0, 2])
        assert "Changed" in page(f"photo/{west.id}/history/")
        assert "never changes shard" in post(f"photo/{west.id}/change/", user_id=EAST)
        album = app.Album.objects.create(user_id=WEST + 1)
        assert "Link only rows of one shard" in post("photo/add/", albums=album.id)
        assert "This field is required" in post("photo/add/", user_id="")
        assert "exist" in page("photo/nonsense/change/")
        assert "was deleted" in post(f"photo/{west.id}/delete/", post="yes")
        assert (stored(app.Photo), stored(app.Comment)) == ([1, 1], [0, 1])


def test_an_admin_page_acts_only_on_the_database_in_its_url(run):
    @run
    def _():
        client, url = sharded.admin_client(), "/admin/app/photo/"
        everything = {"action": "delete_selected", "select_across": 1}
        everything["_selected_action"] = kept.east.id
        assert client.get(f"{url}?o=1")["Location"] == f"{url}?o=1&database=east"
        client.get(f"{url}?database=west")  # In another tab.
        for query in ("", "?database=", "?database=default"):
            refused = client.post(url + query, everything | {"post": "yes"}, follow=True)
            assert "Nothing was changed" in refused.text
        assert "In the database east" in client.post(f"{url}?database=east", everything).text
        client.post(f"{url}?database=east", everything | {"post": "yes"})
        assert stored(app.Photo) == [0, 1]


def test_the_admins_url_says_which_database_a_search_or_a_save_has_led_to(run):
    @run
    def _():
        client, url, east = sharded.admin_client(), "/admin/app/photo/", kept.east.id
        found = client.get(f"{url}?database=west&q={east}", follow=True)
        assert found.redirect_chain == [(f"{url}?database=east&q={east}", 302)]
        assert "There is no match in: west." in found.text
        form = {"user_id": WEST, "comments-INITIAL_FORMS": 0, "comments-TOTAL_FORMS": 0}
        add = f"{url}add/?_changelist_filters=database%3Deast%26q%3D{east}"
        saved = client.post(add, form, follow=True)
        assert saved.redirect_chain == [(f"{url}?database=west", 302)]
        assert f"{kept.west.id}/change/" in saved.text


@pytest.mark.parametrize("popup", ["", "&_popup=1"])
def test_the_link_to_all_rows_stays_in_its_database(run, popup):
    def scenario():
        client, url = sharded.admin_client(), "/admin/app/photo/"
        app.Photo.objects.create(user_id=EAST)
        page = client.get(f"{url}?database=east&q={kept.east.pk}{popup}").text
        client.get(f"{url}?database=west")  # Another tab.
        link = html.unescape(re.search(r'href="([^"]*)">2 total', page)[1])
        return link, client.get(url + link).status_code

    assert run(scenario) == [f"?database=east{popup}", 200]


def test_an_admin_that_replaces_the_filters_keeps_its_list(run):
    @run
    def _():
        from urls import admin

        admin.site.get_model_admin(app.Photo).get_list_filter = lambda request: []
        page = sharded.admin_client().get("/admin/app/photo/", follow=True)
        assert f"{kept.east.id}/change/" in page.text


def test_each_table_is_only_where_it_belongs(run):
    tables = run(lambda: {db: connections[db].introspection.table_names() for db in connections})
    assert {"app_team", "auth_user"} <= set(tables["default"]) - set(tables["west"])
    assert {"app_photo", "app_photo_albums"} <= set(tables["west"]) - set(tables["default"])


def test_checks(site):
    site.models("badly_sharded")
    output = site.refusal("check")
    for text in ["need shards", "need the router", "Keyless has no usable shard key"]:
        assert text in output
    assert [output.count(code) for code in ("E009", "W004")] == [3, 1]
    assert "email can be kept unique only" in output
    site.snowflake(LAYOUT="instagram", SHARDS={"0-9": "default"})
    output = site.refusal("check")
    assert "'default' is not PostgreSQL" in output
    assert re.search(r"E005.*app.Plain.id", output)


def test_a_project_without_them_imports_no_optional_part(site):

    def scenario():
        import_module("django_snowflake.admin"), import_module("django_snowflake.rest_framework")
        call_command("migrate", run_syncdb=True, skip_checks=False)
        app.Post.objects.create()
        return [name.split(".")[1] for name in sys.modules if name.startswith("django_snowflake.")]

    modules = site.process()(scenario)
    assert not {"postgres", "sharding", "tickets"} & set(modules)


def test_a_subquery_of_another_database_is_refused_in_any_position(run):
    def theirs():
        return photos(user_id=WEST).values("title")

    refused(
        run,
        "ShardError: This subquery of app.Photo would run on the database 'east'",
        lambda: photos(user_id=EAST).exclude(title__in=theirs()).delete(),
        lambda: photos(Exists(theirs()), user_id=EAST).count(),
        lambda: list(photos(user_id=EAST).annotate(other=Subquery(theirs()))),
        lambda: list(photos(user_id=EAST).order_by(Subquery(theirs()))),
        lambda: photos(user_id=EAST).update(title=Subquery(theirs())),
        lambda: photos(Exists(photos().using("west")), user_id=EAST).count(),
    )
    assert run(lambda: stored(app.Photo)) == [1, 1]


def generated_query(chance, photo, comment, ids, users):
    def condition(depth):
        choices = [
            lambda: Q(user_id=chance.choice(users)),
            lambda: Q(user_id__in=chance.sample(users, 2)),
            lambda: Q(pk=chance.choice(ids)),
            lambda: Q(title=chance.choice("abc")),
            lambda: Q(comments__text=chance.choice("abc")),
        ]
        if depth:
            choices += [
                lambda: condition(depth - 1) | condition(depth - 1),
                lambda: condition(depth - 1) & condition(depth - 1),
                lambda: ~condition(depth - 1),
                lambda: Q(title__in=rows(depth - 1).values("title")),
                lambda: Q(pk__in=rows(depth - 1).values("pk")),
                lambda: Q(user_id__in=rows(depth - 1).values("user_id")),
                lambda: Q(pk__in=comment.objects.filter(text="a").values("photo")),
                lambda: Q(title=Subquery(rows(depth - 1).order_by("pk").values("title")[:1])),
                lambda: Q(Exists(rows(depth - 1))),
                lambda: Q(Exists(rows(depth - 1).filter(user_id=OuterRef("user_id")))),
                lambda: Q(Exists(rows(depth - 1).filter(title=OuterRef("title")))),
                lambda: Q(Exists(comment.objects.filter(photo=OuterRef("pk"), text="b"))),
            ]
        return chance.choice(choices)()

    def rows(depth):
        named = Q(user_id=chance.choice(users)) if chance.random() < 0.6 else Q()
        return photo.objects.filter(named, condition(depth))

    return rows(2)


READS = [
    lambda rows: sorted(photo.id for photo in rows),
    lambda rows: rows.distinct().count(),
    lambda rows: rows[:5].count(),
    lambda rows: rows.values("id").annotate(n=models.Count("comments")).count(),
    lambda rows: rows.exists(),
]


def take_a_shard_away(user):
    """Leave the west as a move would, while this process keeps its map."""
    from django_snowflake.sharding import record

    photos(user_id=user).delete()
    held = record.read_record("west").held
    set_held(held - {shard_for(user)})
    return held


def set_held(shards):
    from django_snowflake.sharding import record

    with record.ShardTable.open("west") as table:
        table.put_shards("held", shards)
    record._known.clear()


@pytest.mark.slow
@pytest.mark.parametrize("stale", [False, True])
def test_generated_queries_answer_as_an_unsharded_twin_does_or_refuse(run, stale):
    def compare():
        chance, users = Random(0), [EAST, EAST + 1, WEST, WEST + 1]
        app.PlainPhoto.objects.all().delete()
        made = [photos().create(user_id=user, title=title) for user in users for title in "ab"]
        for photo in [kept.east, kept.west, *made]:
            twin = app.PlainPhoto.objects.create(
                id=photo.id, user_id=photo.user_id, title=photo.title
            )
            for text in chance.choices("abc", k=chance.randrange(4)):
                photo.comments.create(text=text), twin.comments.create(text=text)
        ids, outcomes = [photo.id for photo in made], Counter()
        kept.held = stale and take_a_shard_away(WEST)
        for seed in range(200):
            plain = generated_query(Random(seed), app.PlainPhoto, app.PlainComment, ids, users)
            rows = generated_query(Random(seed), app.Photo, app.Comment, ids, users)
            for read, sharded_rows in [
                *((read, rows.all) for read in READS),
                (READS[0], partial(rows.across_shards, chunk_size=2)),
            ]:
                try:
                    found = read(sharded_rows())
                except ShardError:
                    outcomes["refused"] += 1
                else:
                    assert found == read(plain.all()), seed
                    outcomes["answered"] += bool(found)
        return outcomes

    try:
        outcomes = run(compare)
    finally:
        run(lambda: stale and set_held(kept.held))
    assert min(outcomes["answered"], outcomes["refused"]) > 50


def test_across_shards_refuses_a_window_and_reads_a_replica(run):
    numbered = Window(RowNumber())
    refused(run, "window function", lambda: photos().annotate(n=numbered).across_shards())

    @run
    def _():
        connections.settings["replica"] = connections.settings["west"]
        try:
            assert list(photos().using("replica").across_shards()) == [kept.west]
        finally:
            connections["replica"].close()
            del connections.settings["replica"]


def test_links_to_another_shard_are_validation_errors_and_nothing_is_written(run):
    @run
    def _():
        from rest_framework import serializers

        from django_snowflake.rest_framework import SnowflakeModelSerializer

        class Serializer(SnowflakeModelSerializer):
            class Meta:
                model, fields = app.Photo, ["user_id", "title", "albums"]

        near, far = (app.Album.objects.create(user_id=user) for user in (EAST, WEST))
        form_class = modelform_factory(app.Photo, fields=["user_id", "title", "albums"])
        for albums in ([far.id], [near.id, far.id]):
            data = {"user_id": EAST, "title": "new", "albums": albums}
            for instance in (None, kept.east):
                assert not Serializer(instance, data=data).is_valid()
                assert not form_class(data, instance=instance).is_valid()
        late = Serializer(data={"user_id": WEST, "albums": [far.id]})
        assert late.is_valid()
        try:
            late.save(user_id=EAST)
        except serializers.ValidationError:
            assert stored(app.Photo) == [1, 1]
        else:
            raise AssertionError("it was saved")

        photo = form_class({"user_id": EAST, "albums": [f"{near.id},"]}).save()
        assert f'value="{near.id}"' in str(form_class(instance=photo))
        assert app.Photo.albums.through.objects.filter(photo=photo).count() == 1
        assert 'type="text" name="photo"' in str(modelform_factory(app.Comment, fields=["photo"])())


def test_unique_columns_are_validated_in_every_database(run):
    @run
    def _():
        from rest_framework.serializers import ModelSerializer
        from rest_framework.validators import UniqueValidator

        class Serializer(ModelSerializer):
            class Meta:
                model, fields = app.Invoice, ["user_id", "code"]

        code = Serializer().fields["code"]
        UniqueValidator(app.Invoice.objects.all())("free", serializer_field=code)
        app.Invoice.objects.create(user_id=WEST, code="taken").full_clean()
        form_class = modelform_factory(app.Invoice, fields=["user_id", "code"])
        for code in ("taken", "free"):
            data = {"user_id": EAST, "code": code}
            assert (
                form_class(data).is_valid() == Serializer(data=data).is_valid() == (code == "free")
            )


@pytest.fixture
def shop(site):
    sharded.set_up(
        site, *(sqlite(site.folder / name) for name in "ew"), shards={"0-7": "east", "8-15": "west"}
    )
    site.process()(lambda: [photos().create(user_id=user) for user in (1, 9, 25)])
    return site


@pytest.mark.slow
def test_another_map_is_refused_and_audited(shop):
    listed = " ".join(shop.manage("snowflake_shard").split()[3:])
    assert listed == "east 1 1 east 0 0,2-7 west 2 9 west 0 8,10-15"
    assert shop.try_manage("snowflake_shard").stderr == ""
    assert "where it belongs" in shop.manage("snowflake_shard", "audit")
    assert "needs PostgreSQL" in shop.refusal("snowflake_shard", "move", 9, "--to", "east")
    shop.settings(DATABASES=shop.setting("DATABASES") | {"north": sqlite(shop.folder / "n")})
    for shards, cause, found in [
        ({"0-15": "east", "16-31": "west"}, "project of 16 shards", "names another shard"),
        ({"0-7": "west", "8-15": "east"}, "holds the shards (0-7|8-15), but", "belong elsewhere"),
        ({"0-7": "east", "8-15": "north"}, "no record of them", "lacks the table"),
    ]:
        shop.snowflake(SHARDS=shards)
        refused(
            shop.process(),
            f"ShardError: .*{cause}",
            lambda: photos(user_id=9).count(),
            lambda: photos().get_or_create(user_id=9),
            lambda: photos().create(user_id=9),
            lambda: photos().bulk_create([app.Photo(user_id=9)]),
            lambda: photos(user_id=9).update(title=""),
            lambda: list(photos().across_shards()),
        )
        assert found in shop.refusal("snowflake_shard", "audit")
        assert re.search(cause, shop.try_manage("snowflake_shard").stderr)


@pytest.mark.slow
def test_fixtures_are_complete_or_fail(shop):
    assert "lack the sharded rows in east, west" in shop.refusal("dumpdata", "-o", "all.json")
    assert not (shop.folder / "all.json").exists()
    for partial_on_purpose in (["auth"], ["--exclude", "app"], ["--database", "default"]):
        shop.manage("dumpdata", *partial_on_purpose)
    shop.manage("dumpdata", "--database", "west", "-o", "west.json")
    shop.process()(lambda: photos(user_id__in=[9, 25]).delete())
    assert "do not belong in the database 'default'" in shop.refusal("loaddata", "west.json")
    assert "not 'east'" in shop.refusal("loaddata", "west.json", "--database", "east")
    assert "Installed 2 object" in shop.manage("loaddata", "west.json", "--database", "west")


def test_a_guard_that_has_passed_to_an_unsharded_model_lets_it_be(run):
    @run
    def _():
        from django.db.models.signals import pre_save

        from django_snowflake.sharding.guards import before_save

        pre_save.connect(before_save, sender=app.Team)  # As when a freed model's id() is reused.
        assert app.Team.objects.create().pk


def test_a_public_id_names_its_shard(run):
    @run
    def _():
        invoices = app.Invoice.objects
        made = [invoices.create(user_id=user, code=str(user)) for user in (EAST, WEST)]
        named = {invoice.public_id: invoice for invoice in made}
        assert [invoices.get(public_id=name) for name in named] == made
        assert invoices.in_bulk([*named, "x"], field_name="public_id") == named
        assert not invoices.filter(public_id="x").exists()


def test_an_upsert_or_an_update_of_links_cannot_cross_shards(run):
    def upsert(unique, updated):
        row = app.Invoice(user_id=EAST + 1, code="taken")
        options = {"unique_fields": unique, "update_fields": updated}
        return len(app.Invoice.objects.bulk_create([row], update_conflicts=True, **options))

    @run
    def _():
        app.Invoice.objects.create(user_id=EAST, code="taken")
        kept.east.albums.create(user_id=EAST)
        kept.near = app.Album.objects.create(user_id=EAST + 1)

    def links():
        return app.Photo.albums.through.objects.filter(photo=kept.east)

    refused(
        run,
        "ShardMismatch",
        lambda: upsert(["code"], ["user_id"]),
        lambda: links().update(album=kept.near),
        lambda: links().create(photo=kept.east, album=kept.near),
        lambda: photos().update_or_create(pk=kept.east.pk, defaults={"user_id": EAST + 1}),
        lambda: photos(pk=kept.east.pk)._update([(app.Photo.user_id.field, None, EAST + 1)]),
    )
    assert run(lambda: app.Invoice.objects.filter(user_id=EAST).count()) == 1


def test_every_writing_method_of_a_queryset_is_known():
    """Each of these ends in a query that sharding/guards.py checks. See that a new one does."""
    writing = {
        name.removeprefix("a")
        for name, method in vars(models.QuerySet).items()
        if getattr(method, "alters_data", False)
    }
    assert writing == {
        *("create", "get_or_create", "update_or_create", "bulk_create", "_insert"),
        *("update", "bulk_update", "_update", "delete", "_raw_delete"),
    }
