import re
from base64 import b64encode

import pytest
from django.utils import translation
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.validation import validate_schema
from rest_framework.metadata import SimpleMetadata

from tests.testapp.models import Author, Post, Tag
from tests.testapp.urls import PostSerializer

pytestmark = pytest.mark.django_db

ID = 1541815603606036480  # A float holds this one exactly, and so rounds its neighbours to it.
STRING = {"type": "string", "pattern": "^[0-9]{1,19}$"}
BAD = [
    (f"{ID + 1}.0", "rounded"),
    ("1.9", "rounded"),
    ("1e999", "rounded"),
    ('"1.54182E+18"', "rounded"),
    ("true", "boolean"),
    ("-1", "negative"),
    (str(2**63), "too large"),
    (f'"{"9" * 5000}"', "too long"),
    ('"1_0"', "digits 0 to 9"),
    ("{}", "object"),
]


@pytest.fixture(autouse=True)
def _rows(db):
    for id_ in (1, 10, ID, ID + 1, ID + 2):
        Post.objects.create(id=id_, author=Author.objects.create(id=id_)).tags.add(
            Tag.objects.create(id=id_, name=str(id_))
        )


def ids(response):
    assert response.status_code == 200, response.text
    return [int(post["id"]) for post in response.json()["results"]]


@pytest.mark.parametrize(("json", "cause"), BAD, ids=lambda value: value[:12])
def test_bad_input_is_a_400_that_names_the_cause_or_a_404(client, json, cause):
    body = f'{{"author": {json}, "tags": [{json}]}}'
    response = client.post("/api/posts/", body, content_type="application/json")
    assert response.status_code == 400
    assert [cause in str(response.json()[name]) for name in ("author", "tags")] == [True, True]
    assert client.get(f"/api/posts/{json.strip(chr(34))}/").status_code == 404


def test_cursor_pagination(client):
    url, seen = "/api/posts/", []
    while url:
        response = client.get(url)
        seen, url = seen + ids(response), response.json()["next"]
    assert seen == [ID + 2, ID + 1, ID, 10, 1]
    assert client.get("/api/posts/", {"cursor": b64encode(b"p=1.5").decode()}).status_code == 404


def test_since_id_and_max_id(client):
    assert ids(client.get("/api/posts/", {"since_id": ID, "max_id": ID + 1})) == [ID + 1]
    assert "rounded" in client.get("/api/posts/", {"max_id": "1e18"}).json()["max_id"][0]


def test_django_filter(client):
    for name in ("id", "author", "tags", "id__in"):
        assert ids(client.get("/api/posts/", {name: ID + 1})) == [ID + 1]
        assert client.get("/api/posts/", {name: f"{ID + 1}.5"}).status_code == 400
    assert ids(client.get("/api/posts/", {"id__gt": ID + 1})) == [ID + 2]


@pytest.mark.parametrize("language", ["en", "de"])
def test_the_browsable_api_has_no_separators(client, settings, language):
    settings.USE_THOUSAND_SEPARATOR = True
    with translation.override(language):
        page = client.get(f"/api/posts/{ID + 1}/", headers={"Accept": "text/html"}).text
    assert f'<option value="{ID + 1}" selected' in page
    assert not re.search(r"541[.,]815", page)


def test_options(client):
    fields = client.options("/api/posts/").json()["actions"]["POST"]
    for described in (fields["id"], fields["author"], fields["author_id"], fields["tags"]["child"]):
        assert described.items() >= STRING.items()
    assert fields["views"]["type"] == "integer"
    stock = SimpleMetadata().get_serializer_info(PostSerializer())
    assert (stock["id"]["type"], stock["author"]["type"]) == ("string", "string")


def test_openapi():
    GENERATOR_STATS.reset()
    schema = SchemaGenerator().get_schema(public=True)
    assert not GENERATOR_STATS  # No warning and no error.
    validate_schema(schema)
    body = schema["components"]["schemas"]["Post"]["properties"]
    query = {p["name"]: p["schema"] for p in schema["paths"]["/api/posts/"]["get"]["parameters"]}
    (in_path,) = schema["paths"]["/api/posts/{id}/"]["get"]["parameters"]
    for described in (
        *(body[name] for name in ("id", "author", "author_id")),
        *(body[name]["items"] for name in ("tags", "comments")),
        *(query[name] for name in ("id", "id__gt", "author", "since_id", "max_id")),
        *(query[name]["items"] for name in ("id__in", "tags")),
        in_path["schema"],
    ):
        assert described.items() >= STRING.items()
    assert body["views"]["oneOf"][0] == {"type": "integer"}  # The middleware quotes a large one.
    assert "description" not in schema["components"]["schemas"]["Post"]


@pytest.mark.django_db
def test_a_cursor_over_values(rf):
    from rest_framework.request import Request

    from tests.testapp.urls import Pagination

    ids = [Post.objects.create().id for _ in range(3)]
    paginator, rows = Pagination(), Post.objects.filter(id__in=ids).values("id", "title")
    paginator.paginate_queryset(rows, Request(rf.get("/")))
    rest = Pagination().paginate_queryset(rows, Request(rf.get(paginator.get_next_link())))
    assert rest == [{"id": ids[0], "title": ""}]


@pytest.mark.django_db
def test_since_id_as_it_is_pasted(client):
    first, second = (Post.objects.create().id for _ in range(2))
    found = client.get("/api/posts/", {"since_id": f"{first:,}"}).json()["results"]
    assert [row["id"] for row in found] == [str(second)]
