import re

import pytest
from django.utils import timezone

from django_snowflake import Layout
from tests.testapp.models import Author, Comment, Poll, Post

pytestmark = pytest.mark.django_db

ID = 1541815603606036480  # 2022-06-28 16:07:40 UTC, worker 378.
POSTS = "/admin/testapp/post/"


def text(response):
    assert response.status_code == 200
    return " ".join(re.sub(r"<[^>]+>", " ", response.text).split())


def listed(response):
    return [row.pk for row in response.context["cl"].result_list]


def test_list_shows_the_time_in_the_current_zone(admin_client):
    Post.objects.create(id=ID)
    with timezone.override("Asia/Seoul"):
        assert "June 29, 2022, 1:07 a.m." in text(admin_client.get(POSTS))


def test_the_time_column_sorts(admin_client):
    ids = [Post.objects.create(id=Layout().min_id(f"{y}-01-01T00:00Z")).id for y in (2021, 2020)]
    page = admin_client.get(POSTS)
    assert "sortable column-snowflake_created_at" in page.text
    column = page.context["cl"].list_display.index("snowflake_created_at")
    assert listed(admin_client.get(POSTS, {"o": column})) == sorted(ids)
    assert listed(admin_client.get(POSTS, {"o": -column})) == ids


@pytest.mark.parametrize("model", [Post, Author, Poll])
def test_change_page_shows_the_parts(admin_client, model):
    model.objects.create(id=ID + 5)
    page = text(admin_client.get(f"/admin/testapp/{model._meta.model_name}/{ID + 5}/change/"))
    assert "Created: June 28, 2022, 4:07 p.m. Worker: 378 Sequence: 5" in page
    assert page.count(f"ID: {ID + 5}") == 1


@pytest.mark.parametrize("model", [Post, Author, Poll])
def test_search_finds_a_row_by_id(admin_client, model):
    for id_ in (ID, ID + 1):
        model.objects.create(id=id_)
    url = f"/admin/testapp/{model._meta.model_name}/"
    assert listed(admin_client.get(url, {"q": ID + 1})) == [ID + 1]
    assert listed(admin_client.get(url, {"q": "nothing"})) == []
    assert listed(admin_client.get(url, {"q": "9" * 30})) == []


def test_add_with_an_inline(admin_client):
    form = {"title": "a", "comments-0-text": "b"}
    form |= {"comments-TOTAL_FORMS": 2, "comments-INITIAL_FORMS": 0}
    assert admin_client.post(f"{POSTS}add/", form).status_code == 302
    assert Comment.objects.get().post == Post.objects.get(title="a")
