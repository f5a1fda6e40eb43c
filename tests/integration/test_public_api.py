from base64 import b64encode

import pytest
from django.db import models
from django.http import HttpResponse
from django.test.utils import isolate_apps
from django.urls import NoReverseMatch, reverse
from drf_spectacular.generators import SchemaGenerator
from rest_framework import generics, serializers
from rest_framework.test import APIClient

from django_snowflake import rest_framework as snowflake
from django_snowflake import to_base32
from django_snowflake.checks.apis import check_public_ids
from django_snowflake.testing import assert_no_raw_keys
from tests.publicapp.models import Cover, Serial, Story, Writer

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


def test_the_helper_finds_each_form_of_a_key(writer):
    key, cursor = writer.pk, b64encode(f"p={writer.pk}".encode()).decode().replace("=", "%3D")
    for leak in (f"id{key}", f"{key:,}", to_base32(key).lower(), f"?cursor={cursor}"):
        for response in (HttpResponse(leak), HttpResponse(headers={"Location": leak})):
            with pytest.raises(AssertionError, match=r"publicapp\.Writer"):
                assert_no_raw_keys(response, [writer])
    with pytest.raises(ValueError, match="could not fail"):
        assert_no_raw_keys(HttpResponse(), [])


def test_ways_around_a_public_id_are_warned_of():
    assert check_public_ids() == []
    meta = type("Meta", (), {"model": Story, "fields": "__all__", "id_str": True})
    body = {"Meta": meta, "created": snowflake.SnowflakeCreatedAtField()}
    serializer = type("Leaky", (snowflake.SnowflakeModelSerializer,), body)
    view = type("ByKey", (generics.RetrieveAPIView,), {"serializer_class": serializer})
    found = [warning.msg.split()[0] for warning in check_public_ids()]
    serializer.__qualname__ = view.__qualname__ = "<locals>"  # Out of later tests' checks.
    assert found == ["id_str", "created", "This"]
