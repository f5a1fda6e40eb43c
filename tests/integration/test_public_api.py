from base64 import b64encode

import django_filters
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import models
from django.http import HttpResponse
from django.test.utils import isolate_apps
from django.urls import NoReverseMatch, path, reverse
from drf_spectacular.generators import SchemaGenerator
from rest_framework import filters, generics, routers, serializers, viewsets
from rest_framework.test import APIClient
from taggit.models import Tag

from django_snowflake import rest_framework as snowflake
from django_snowflake import to_base32
from django_snowflake.adapters.django_filters import SnowflakeIdFilter
from django_snowflake.models import SnowflakeModel
from django_snowflake.public import PublicIdField
from django_snowflake.testing import assert_no_raw_keys
from tests.publicapp.models import Cover, Jacket, Serial, Story, Writer
from tests.testapp.models import Photo, WideTaggedItem

pytestmark = [pytest.mark.django_db, pytest.mark.urls("tests.publicapp.urls")]

BODY = "_[0-7][0-9a-hjkmnp-tv-z]{25}$"


@pytest.fixture
def writer():
    return Writer.objects.create()


@pytest.fixture
def stories(writer):
    made = [Story.objects.create(writer=writer) for _ in range(5)]
    writer.read.add(made[0])
    return made


@pytest.fixture
def call(writer, stories):
    """Makes a request, and searches every answer for raw keys."""

    def request(url, data=None, method="get", status=200, **extra):
        options = {} if method == "get" else {"format": "json"}
        response = getattr(APIClient(), method)(url, data, **options, **extra)
        assert response.status_code == status, response.text
        assert_no_raw_keys(response, [writer, *Story.objects.all()])
        return response

    return request


def ids(response):
    return [row["id"] for row in response.json()["results"]]


def test_reading_and_writing(call, writer, stories):
    url, first = "/api/stories/", stories[0].public_id
    links = {"writer": writer.public_id, "readers": [writer.public_id]}
    assert call(f"{url}{first}/").json() == {"id": first, "title": "", **links}
    assert call(url, links, "post", 201).json().items() >= links.items()
    assert first in call(url, {"max_id": first}, HTTP_ACCEPT="text/html").text
    linked = call(f"/api/writers/{writer.public_id}/").json()
    assert linked["id"] == linked["public_id"] == linked["url"].split("/")[-2] == writer.public_id
    assert f"http://testserver{url}{first}/" in linked["story_set"]


def test_what_does_not_decode_is_a_404_or_a_400(call, client, writer, stories):
    typo = writer.public_id[:-1] + ("0" if writer.public_id[-1] != "0" else "1")
    for wrong in (writer.pk, str(writer.pk), stories[0].public_id, typo, "x" * 9000):
        call(f"/api/writers/{wrong}/", status=404)
        refused = call("/api/stories/", {"writer": wrong, "readers": [wrong]}, "post", 400)
        assert set(refused.json()) == {"writer", "readers"}
    for name in ("since_id", "max_id", "id", "id__gt", "id__in", "public_id", "writer"):
        call("/api/stories/", {name: stories[0].pk}, status=400)
    assert client.get(f"/page/{stories[0].pk}").status_code == 404
    assert client.get(f"/page/{writer.public_id}").status_code == 404
    assert stories[0].public_id in call(reverse("page", args=[stories[0].public_id])).text
    with pytest.raises(NoReverseMatch):
        reverse("page", args=[stories[0].pk])


def test_a_missing_row_does_not_give_its_key_away(call):
    gone = Writer(pk=1541815603606036480)
    response = call("/api/stories/", {"writer": gone.public_id}, "post", 400)
    assert gone.public_id in response.text
    assert_no_raw_keys(response, [gone])


def test_paging_and_filters(call, writer, stories):
    names = [story.public_id for story in stories]
    first = call("/api/stories/")
    second = call(first.json()["next"])
    assert ids(first) + ids(second) + ids(call(second.json()["next"])) == names[::-1]
    assert ids(call(second.json()["previous"])) == ids(first)
    raw_cursor = b64encode(f"p={stories[2].pk}".encode()).decode()
    call("/api/stories/", {"cursor": raw_cursor}, status=404)
    for query, expected in [
        ({"since_id": names[1], "max_id": names[2]}, [2]),
        ({"id": names[1].upper()}, [1]),
        ({"public_id": names[1]}, [1]),
        ({"id__in": f"{names[0]},{names[3]}"}, [3, 0]),
        ({"id__gt": names[3], "writer": writer.public_id}, [4]),
        ({"readers": writer.public_id}, [0]),
    ]:
        assert ids(call("/api/stories/", query)) == [names[n] for n in expected]


def test_the_schema_and_options(call):
    schema = SchemaGenerator(urlconf="tests.publicapp.urls").get_schema(public=True)
    fields = schema["components"]["schemas"]["Story"]["properties"]
    assert fields["id"]["pattern"] == f"^post{BODY}"
    assert fields["writer"]["pattern"] == fields["readers"]["items"]["pattern"] == f"^user{BODY}"
    paths = schema["paths"]["/api/stories/"], schema["paths"]["/api/stories/{public_id}/"]
    found = {p["name"]: p["schema"] for path in paths for p in path["get"]["parameters"]}
    for name in ("since_id", "id", "public_id"):
        assert found[name]["pattern"] == f"^post{BODY}"
    assert found["writer"]["pattern"] == f"^user{BODY}"
    options = call("/api/stories/", method="options").json()["actions"]["POST"]
    assert options["writer"]["pattern"] == options["readers"]["child"]["pattern"] == f"^user{BODY}"


def serialize(row, declared=None, **meta):
    options = type("Meta", (), {"model": type(row), "fields": "__all__"} | meta)
    body = {"Meta": options, "__qualname__": "<locals>", **(declared or {})}
    return type("Made", (snowflake.SnowflakeModelSerializer,), body)(row).data


def test_every_other_way_to_a_key(writer, stories):
    story, mine = stories[0], writer.public_id
    serial = Serial.objects.create()
    assert serialize(serial)["id"] == serial.public_id
    assert serialize(Cover(story=story)) == {"story": story.public_id}
    assert serialize(story, depth=1)["readers"] == [{"id": mine}]
    assert serialize(story, fields=["id"], id_str=True)["id"] == story.public_id
    named = serialize(story, fields=["pk", "writer_id"])
    assert named == {"pk": story.public_id, "writer_id": mine}
    assert story.public_id in serialize(writer, fields=["story_set"])["story_set"]
    declared = {
        "by": snowflake.SnowflakeIdField(source="writer.id"),
        "readers": snowflake.SnowflakeRelatedField(many=True, read_only=True),
    }
    assert serialize(story, declared, fields=[*declared]) == {"by": mine, "readers": [mine]}
    own_class = type("Own", (serializers.PrimaryKeyRelatedField,), {})
    assert serialize(story, {"serializer_related_field": own_class})["writer"] == mine

    with isolate_apps("tests.publicapp"):

        class Vote(models.Model):
            pk = models.CompositePrimaryKey("story", "round")
            story = models.ForeignKey(Story, models.DO_NOTHING, related_name="+")
            round = models.IntegerField()

            class Meta:
                app_label = "publicapp"

    assert serialize(Vote(story=story, round=1), fields=["pk"]) == {"pk": [story.public_id, 1]}


def test_read_only_relations(writer, stories, monkeypatch):
    story, mine = stories[0], writer.public_id
    monkeypatch.setattr(Story, "first", property(lambda row: row.readers.first()), raising=False)
    monkeypatch.setattr(Story, "both", property(lambda row: [row, row.writer]), raising=False)
    declared = {
        "all": snowflake.SnowflakeRelatedField(many=True, read_only=True, source="readers.all"),
        "first": snowflake.SnowflakeRelatedField(read_only=True),
        "both": snowflake.SnowflakeRelatedField(many=True, read_only=True),
    }
    expected = {"all": [mine], "first": mine, "both": [story.public_id, mine]}
    assert serialize(story, declared, fields=[*declared]) == expected
    assert serialize(stories[1], declared, fields=[*declared])["first"] is None

    with isolate_apps("tests.publicapp"):

        class Shelf(SnowflakeModel):
            __module__ = Story.__module__

        class Book(SnowflakeModel):
            __module__ = Story.__module__
            public_id = PublicIdField("book")
            shelf = models.ForeignKey(Shelf, models.CASCADE, "books", "book")

    shelf, book = Shelf(pk=1), Book(pk=2)
    shelf._prefetched_objects_cache = {"books": [book]}
    made = serialize(shelf, fields=["books"], read_only_fields=["books"])
    assert made == {"books": [book.public_id]}


def test_a_relation_on_a_plain_serializer(writer, stories, django_assert_num_queries):
    class Mine(snowflake.SnowflakeRelatedField):
        def get_queryset(self):
            return self.context["writers"]

    class Plain(serializers.Serializer):
        writer = Mine()

    def given(value):
        serializer = Plain(data={"writer": value}, context={"writers": Writer.objects.all()})
        serializer.is_valid()
        return serializer

    assert given(writer.public_id).validated_data == {"writer": writer}
    assert given(str(writer.pk)).errors
    assert (gone := Writer.public_id.encode(7)) in given(gone).errors["writer"][0]
    story = Story.objects.first()
    with django_assert_num_queries(0):
        assert Plain(story).data == {"writer": writer.public_id}
    assert "pattern" not in snowflake.SnowflakeMetadata().get_field_info(Plain().fields["writer"])


def test_a_source_that_is_the_public_id(writer, stories):
    story = stories[0]
    declared = {"by": snowflake.SnowflakeIdField(source="writer.public_id")}
    options = {"fields": ["by", "key"], "extra_kwargs": {"key": {"source": "public_id"}}}
    made = serialize(story, declared, **options)
    assert made == {"by": writer.public_id, "key": story.public_id}
    assert made.serializer.fields["by"].run_validation(writer.public_id) == writer.public_id
    serializer = type(serialize(story, fields=["public_id"]).serializer)
    for name in ("public_id", "pk", "id"):
        row = Story.objects.values("title", name).get(pk=story.pk)
        assert serializer(row).data == {"public_id": story.public_id}


def test_filters_that_are_declared_by_hand(writer, stories):
    def by_name(queryset, name, value):
        return queryset.filter(**{name: value})

    class Filters(django_filters.FilterSet):
        public_id = SnowflakeIdFilter(method=by_name)
        id = SnowflakeIdFilter(method=by_name)
        by = django_filters.ModelChoiceFilter(
            "writer__public_id", to_field_name="public_id", queryset=Writer.objects.all()
        )

    def found(**query):
        return set(Filters(query, Story.objects.all()).qs)

    Story.objects.create()
    text = stories[0].public_id.upper()
    assert found(public_id=text) == found(id=text) == {stories[0]}
    assert found(by=writer.public_id) == set(stories)


def walk(rf, queryset, url="/", ordering="-pk"):
    """The public IDs on all pages, or the first answer that is no page."""
    options = {"page_size": 2, "ordering": ordering}
    view = generics.ListAPIView.as_view(
        queryset=queryset,
        serializer_class=type(serialize(Story(), fields=["public_id"]).serializer),
        pagination_class=type("Pages", (snowflake.SnowflakeCursorPagination,), options),
        filter_backends=[type("Any", (filters.OrderingFilter,), {"ordering_fields": "__all__"})],
    )
    seen = []
    while url:
        if (response := view(rf.get(url)).render()).status_code != 200:
            return response
        assert_no_raw_keys(response, [*Story.objects.all(), *Writer.objects.all()])
        seen += [row["public_id"] for row in response.data["results"]]
        url = response.data["next"]
    return seen


def test_a_cursor_goes_by_a_public_id_or_a_relation(rf):
    names = [Story.objects.create(writer=Writer.objects.create()).public_id for _ in range(5)]
    for rows in (Story.objects.all(), Story.objects.values("public_id", "writer")):
        assert walk(rf, rows, ordering="-public_id") == names[::-1]
        assert walk(rf, rows, "/?ordering=writer") == walk(rf, rows, ordering="writer_id") == names
    Story.objects.create()
    refused = walk(rf, Story.objects.all(), "/?ordering=-writer")
    assert (refused.status_code, "NULL" in refused.text) == (400, True)
    for ordering in ("writer_id", "-writer_id", "readers", ("writer__public_id",)):
        with pytest.raises(ImproperlyConfigured, match="A cursor cannot be ordered by"):
            walk(rf, Story.objects.all(), ordering=ordering)
    assert walk(rf, Story.objects.exclude(writer=None), ordering="writer") == names


def test_the_helper_finds_each_form_of_a_key(writer):
    key, cursor = writer.pk, b64encode(f"p={writer.pk}".encode()).decode().replace("=", "%3D")
    for leak in (f"id{key}", f"{key:,}", to_base32(key).lower(), f"?cursor={cursor}"):
        for response in (HttpResponse(leak), HttpResponse(headers={"Location": leak})):
            with pytest.raises(AssertionError, match=r"publicapp\.Writer"):
                assert_no_raw_keys(response, [writer])
    with pytest.raises(ValueError, match="could not fail"):
        assert_no_raw_keys(HttpResponse(), [])


def plain(model, declared=None, base=serializers.ModelSerializer, **meta):
    options = type("Meta", (), {"model": model, "fields": "__all__"} | meta)
    return type("Plain", (base,), {"Meta": options, **(declared or {})})


@pytest.mark.parametrize("options", [{}, {"LAYOUT": "js53"}, {"DRF_STRING_IDS": False}])
def test_any_serializer_hides_raw_keys(settings, options):
    settings.SNOWFLAKE = settings.SNOWFLAKE | options
    writer = Writer.objects.create()
    story, mine = Story.objects.create(writer=writer), writer.public_id
    story.readers.add(writer)
    expected = {"id": story.public_id, "title": "", "writer": mine, "readers": [mine]}
    assert plain(Story)(story).data == expected

    class Brief(serializers.Serializer):
        id = serializers.IntegerField()

    declared = {
        "writer": serializers.PrimaryKeyRelatedField(queryset=Writer.objects.all()),
        "dotted": serializers.IntegerField(source="writer.id", read_only=True),
        "column": serializers.ReadOnlyField(source="writer_id"),
        "text": serializers.CharField(source="writer.pk", read_only=True),
        "slug": serializers.SlugRelatedField("id", source="writer", queryset=Writer.objects.all()),
        "readers": serializers.PrimaryKeyRelatedField(many=True, read_only=True),
        "nested": Brief(source="writer", read_only=True),
    }
    by_hand = plain(Story, declared, fields=[*declared])
    sent = dict.fromkeys(declared, mine) | {"readers": [mine], "nested": {"id": mine}}
    assert by_hand(story).data == sent
    assert by_hand(data=sent).is_valid()
    gone = Writer(pk=1541815603606036480)
    for wrong in (writer.pk, str(writer.pk), gone.public_id):
        incoming = by_hand(data={"writer": wrong, "slug": wrong})
        assert (incoming.is_valid(), set(incoming.errors)) == (False, {"writer", "slug"})
        assert str(gone.pk) not in str(incoming.errors)


def test_a_generic_relation_leaves_out_a_key_that_has_a_public_id():
    tag = Tag.objects.create(name="t")
    hidden, shown = (
        WideTaggedItem.objects.create(content_object=model.objects.create(), tag=tag)
        for model in (Story, Photo)
    )
    sent = plain(WideTaggedItem, fields=["object_id"])([hidden, shown], many=True).data
    assert sent == [{}, {"object_id": str(shown.object_id)}]


@pytest.mark.parametrize(
    ("model", "lookup"), [(Story, "pk"), (Story, "id"), (Cover, "pk"), (Story, "jacket")]
)
def test_a_view_finds_its_row_by_public_id_and_never_by_the_raw_key(rf, model, lookup):
    story = Story.objects.create()
    Cover.objects.create(story=story)
    named = Jacket.objects.create(story=story) if lookup == "jacket" else story

    class View(generics.RetrieveAPIView):
        lookup_field, serializer_class = lookup, serializers.Serializer

        def get_queryset(self):
            return model.objects.all()

    found = [
        View.as_view()(rf.get("/"), **{lookup: value}).status_code
        for value in (named.public_id, story.pk, str(story.pk))
    ]
    assert found == [200, 404, 404]


def test_hyperlinks_work_with_a_view_that_names_no_lookup_field(settings, client, writer):
    linked = plain(Story, base=serializers.HyperlinkedModelSerializer, fields=["url", "writer"])
    router = routers.SimpleRouter()
    for model, kind in ((Story, linked), (Writer, plain(Writer))):
        body = {"queryset": model.objects.all(), "serializer_class": kind}
        router.register(model._meta.model_name, type("Set", (viewsets.ModelViewSet,), body))
    settings.ROOT_URLCONF = tuple(router.urls)
    link = f"http://testserver/writer/{writer.public_id}/"
    made = client.post("/story/", {"writer": link}).json()
    assert made["url"] == f"http://testserver/story/{Story.objects.get().public_id}/"
    assert client.get(made["url"]).json()["writer"] == link
    assert client.get(link).json() == {"id": writer.public_id}


@pytest.mark.parametrize("kind", [serializers.CharField, snowflake.SnowflakeIdField])
@pytest.mark.parametrize(
    "relation", [serializers.PrimaryKeyRelatedField, snowflake.SnowflakeRelatedField]
)
def test_a_pk_field_of_the_projects_own_sends_no_raw_key(stories, writer, relation, kind):
    class Serializer(serializers.Serializer):
        writer = relation(queryset=Writer.objects.all(), pk_field=kind())

    assert Serializer(stories[0]).data == {"writer": writer.public_id}
    assert Serializer(data={"writer": writer.public_id}).is_valid()
    assert not Serializer(data={"writer": str(writer.pk)}).is_valid()


@pytest.mark.parametrize("described", [Writer, Tag])
def test_a_view_finds_rows_by_its_queryset_whatever_its_serializer(rf, stories, described):
    class Serializer(serializers.ModelSerializer):
        class Meta:
            model, fields = described, ()

    class View(generics.RetrieveAPIView):
        serializer_class = Serializer

        def get_queryset(self):
            return Story.objects.all()

    keys = stories[0].public_id, stories[0].pk, stories[0].writer.public_id
    assert [View.as_view()(rf.get("/"), pk=key).status_code for key in keys] == [200, 404, 404]


urlpatterns = [path("s/<pk>/", print, name="by-pk")]


@pytest.mark.urls(__name__)
def test_a_link_in_a_plain_serializer_neither_sends_nor_takes_a_raw_key(stories, writer):
    class Scoped(serializers.HyperlinkedRelatedField):
        def get_queryset(self):
            return Writer.objects.all()

    class Serializer(serializers.Serializer):
        url = serializers.HyperlinkedIdentityField("by-pk")
        writer = Scoped("by-pk")

    story, link = stories[0], f"/s/{writer.public_id}/"
    sent = Serializer(story, context={"request": None}).data
    assert sent == {"url": f"/s/{story.public_id}/", "writer": link}
    assert Serializer().run_validation({"writer": link}) == {"writer": writer}
    assert not Serializer(data={"writer": f"/s/{writer.pk}/"}).is_valid()


@pytest.mark.parametrize("kind", [serializers.IntegerField, serializers.ReadOnlyField])
def test_the_key_that_values_gives_under_a_relations_name(stories, writer, kind):
    class Serializer(serializers.ModelSerializer):
        writer = kind()

        class Meta:
            model, fields = Story, ("writer",)

    assert Serializer(Story.objects.values("writer")[0]).data == {"writer": writer.public_id}
