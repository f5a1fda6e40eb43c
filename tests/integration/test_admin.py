import json
import re

import pytest
import time_machine
from django.contrib.auth.models import Permission
from django.utils import timezone, translation

from django_snowflake import Layout
from tests.testapp.models import Author, Comment, Order, Poll, Post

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


@pytest.fixture(params=["en", "de"])
def separators(request, settings):
    settings.USE_THOUSAND_SEPARATOR = True
    with translation.override(request.param):
        yield


@pytest.fixture
def post():
    authors = [Author.objects.create(id=ID + n, name=f"author {n}") for n in (0, 1)]
    post = Post.objects.create(id=ID + 2, title="first", author=authors[1], views=1234567)
    Post.objects.create(id=ID + 3, title="second", author=authors[0])
    for n in (4, 5):
        Comment.objects.create(id=ID + n, post=post, text=f"comment {n}")
    Order.objects.create(id=1, public_id=ID + 6)
    return post


@pytest.mark.parametrize(
    ("url", "offsets"),
    [
        ("post/", [0, 1, 2, 3]),
        ("comment/", [1, 2, 4, 5]),
        (f"post/{ID + 2}/change/", [1, 2, 4, 5]),
        (f"comment/{ID + 4}/change/", [2, 4]),
        (f"post/{ID + 2}/delete/", [2]),
        ("order/1/change/", [6]),
    ],
)
def test_no_separator_appears_in_an_id(admin_client, post, separators, url, offsets):
    page = admin_client.get(f"/admin/testapp/{url}").text
    assert not re.search(r"541[.,]815", page)
    assert all(str(ID + offset) in page for offset in offsets)
    assert url != "post/" or re.search(r"1[.,]234[.,]567", page)


def test_a_viewer_sees_an_editable_id_exactly(client, post, separators, django_user_model):
    viewer = django_user_model.objects.create(username="viewer", is_staff=True)
    viewer.user_permissions.add(Permission.objects.get(codename="view_order"))
    client.force_login(viewer)
    assert f"Public id: {ID + 6}" in text(client.get("/admin/testapp/order/1/change/"))


@pytest.mark.parametrize("model", ["post", "order", "author"])
def test_add_pages_show_no_id_or_time(admin_client, model):
    page = admin_client.get(f"/admin/testapp/{model}/add/").text
    assert not re.search(r"\d{18}|[ap]\.m\.", re.sub(r'token" value="\w+', "", page))


def test_a_blank_inline_row_shows_no_id(admin_client, post):
    page = admin_client.get(f"{POSTS}{post.id}/change/").text
    assert {int(id_) - ID for id_ in re.findall(r"\b\d{19}\b", page)} == {1, 2, 4, 5}


def test_an_editable_id_is_a_text_input_and_may_be_left_blank(admin_client):
    url = "/admin/testapp/order/add/"
    assert '<input type="text" name="public_id"' in admin_client.get(url).text
    assert "spreadsheet" in text(admin_client.post(url, {"public_id": "1.54182E+18"}))
    for value in (" 1,541,815,603,606,036,481 ", ""):
        assert admin_client.post(url, {"public_id": value}).status_code == 302
    typed, issued = Order.objects.order_by("id").values_list("public_id", flat=True)
    assert typed == ID + 1 < issued
    assert "already exists" in text(admin_client.post(url, {"public_id": typed}))


def edit(post, **changes):
    form = {"title": post.title, "author": post.author_id}
    form |= {"comments-TOTAL_FORMS": 3, "comments-INITIAL_FORMS": 2}
    for row, comment in enumerate(post.comments.order_by("id")):
        values = {"id": comment.id, "post": post.id, "text": comment.text}
        form |= {f"comments-{row}-{name}": value for name, value in values.items()}
    return form | changes


def test_inlines_tell_adjacent_ids_apart(admin_client, post, separators):
    form = edit(post, **{"comments-1-text": "changed"})
    assert admin_client.post(f"{POSTS}{post.id}/change/", form).status_code == 302
    assert dict(Comment.objects.values_list("id", "text")) == {
        ID + 4: "comment 4",
        ID + 5: "changed",
    }


def test_save_as_new(admin_client, post):
    form = edit(post, title="copy", _saveasnew="1")
    assert admin_client.post(f"{POSTS}{post.id}/change/", form).status_code == 302
    assert Post.objects.get(title="copy").comments.count() == post.comments.count() == 2


def test_autocomplete_raw_ids_and_popups(admin_client, post, separators):
    query = {"app_label": "testapp", "model_name": "post", "field_name": "author", "term": ID + 1}
    found = admin_client.get("/admin/autocomplete/", query).json()["results"]
    assert found == [{"id": str(ID + 1), "text": "author 1"}]

    assert (
        f'data-popup-opener="{ID + 3}"'
        in admin_client.get(POSTS, {"_popup": 1, "_to_field": "id"}).text
    )
    admin_client.post(f"/admin/testapp/comment/{ID + 4}/change/", {"post": ID + 3, "text": "a"})
    assert Comment.objects.get(id=ID + 4).post_id == ID + 3

    added = admin_client.post("/admin/testapp/author/add/", {"name": "new", "_popup": 1})
    answer = json.loads(added.context["popup_response_data"])
    assert answer["value"] == str(Author.objects.get(name="new").id)


def test_search_combines_with_search_fields(admin_client, post):
    Post.objects.create(id=ID + 9, title=f"about {post.id}")
    for term, offsets in [
        ("second", [3]),
        (ID + 2, [9, 2]),
        ("\ufeff'1 541 815 603 606 036 482'", [2]),
        (f"Post object ({ID + 3})", [3]),
        (f"Order #{ID + 3}", [3]),
        (f"https://example.org/posts/{ID + 3}/edit/", [3]),
        (f"https://example.org/posts/?page=2&id={ID + 3}", [3]),
        (f"{ID + 2} first", [2]),
        (ID + 1, [2]),  # By the author's ID.
    ]:
        assert listed(admin_client.get(POSTS, {"q": term})) == [ID + n for n in offsets]


def test_search_by_id_uses_the_index(admin_client, post):
    rows = admin_client.get("/admin/testapp/author/", {"q": ID}).context["cl"].queryset
    assert "USING INDEX sqlite_autoindex_testapp_author_1 (id=?)" in rows.explain()


def test_search_explains_a_rounded_id(admin_client, post):
    assert "probably rounded it" in text(admin_client.get(POSTS, {"q": "1.54182E+18"}))
    assert "probably rounded it" not in text(admin_client.get(POSTS, {"q": "1.5"}))


@pytest.mark.parametrize(
    ("query", "days"),
    [
        ({"id_created": "today"}, ["2024-03-20"]),
        ({"id_created": "week"}, ["2024-03-20", "2024-03-13"]),
        ({"id_created": "month"}, ["2024-03-20", "2024-03-13", "2024-03-01"]),
        ({"id_created": "year"}, ["2024-03-20", "2024-03-13", "2024-03-01", "2024-01-01"]),
        (
            {"id_created_from": "2024-01-01", "id_created_to": "2024-03-01"},
            ["2024-03-01", "2024-01-01"],
        ),
        ({"id_created_from": "", "id_created_to": "2023-12-31"}, ["2023-12-31"]),
        ({"id_created_from": "soon"}, []),
    ],
)
@pytest.mark.parametrize("model", [Post, Poll])
def test_time_filter(admin_client, model, query, days):
    ids = {
        day: model.objects.create(id=Layout().min_id(f"{day}T00:00+09:00")).id
        for day in ("2023-12-31", "2024-01-01", "2024-03-01", "2024-03-13", "2024-03-20")
    }
    with timezone.override("Asia/Seoul"), time_machine.travel("2024-03-19T16:00Z"):
        page = admin_client.get(f"/admin/testapp/{model._meta.model_name}/", query | {"_facets": 1})
        assert listed(page) == [ids[day] for day in days]
    assert "Today (1)" in text(page)
    if days:
        assert re.search(r'WHERE \(+"\w+"."\w*id" [<>]', str(page.context["cl"].queryset.query))
    else:
        assert "Enter a valid date" in text(page)


def test_an_unknown_period_is_refused(admin_client):
    assert admin_client.get(POSTS, {"id_created": "ever"}).url.endswith("?e=1")


def test_a_key_from_before_adoption_shows_no_date(admin_client):
    Post.objects.create(id=123456)
    assert "2010" not in text(admin_client.get(POSTS))
    assert "Created: - Worker: - Sequence: -" in text(admin_client.get(f"{POSTS}123456/change/"))


def test_ids_of_another_system_decode_by_their_own_layout(admin_client):
    admin_client.post("/admin/testapp/discordmessage/add/", {"id": "175928847299117063"})
    assert "April 30, 2016" in text(admin_client.get("/admin/testapp/discordmessage/"))


def test_an_empty_list_says_why(admin_client):
    url = "/admin/testapp/discordmessage/"
    assert "Only IDs are searched here." in text(admin_client.get(url, {"q": "hello"}))
    dates = {"id_created_from": "2024-02-02", "id_created_to": "2024-02-01"}
    assert "before the From date" in text(admin_client.get(url, dates))


def test_search_takes_ids_in_brackets_and_lists(admin_client):
    first, second, _ = (Post.objects.create() for _ in range(3))
    for form, expected in [
        ("({0})", {first}),
        ("[{0}]", {first}),
        ("id={0}", {first}),
        ('"id": "{0}",', {first}),
        ("{0},{1}", {first, second}),
        ("[{0}, {1}]", {first, second}),
    ]:
        page = admin_client.get("/admin/testapp/post/", {"q": form.format(first.id, second.id)})
        assert set(page.context["cl"].result_list) == expected


def test_long_numbers_that_are_no_ids_are_still_found_in_text(admin_client):
    both = Post.objects.create(title="9780306406157 and 4006381333931")
    dated, _ = (Post.objects.create(title=f"{year}/4006381333932") for year in (2024, 2025))
    for term, row in [("9780306406157 4006381333931", both), ("2024/4006381333932", dated)]:
        assert list(admin_client.get(POSTS, {"q": term}).context["cl"].result_list) == [row]


@pytest.mark.parametrize("model", [Post, Poll])
def test_search_warns_of_a_number_that_javascript_makes_of_another_id(admin_client, model):
    def warns(number):
        page = admin_client.get(f"/admin/testapp/{model._meta.model_name}/", {"q": number})
        return "rounds the ID of another row" in page.text

    printed, exact = 2136426524246990800, 2136426524246990848
    model.objects.create(id=printed)
    assert not warns(printed)
    model.objects.create(id=printed + 1)
    assert [warns(n) for n in (printed, exact, printed + 1, exact + 256)] == [1, 1, 0, 0]


def test_search_warns_of_each_rounded_number_among_several(admin_client):
    in_javascript, in_a_spreadsheet, safe = (
        2136426524246990800,
        2136426524246980000,
        2136426524240000000,
    )
    for id_ in (in_javascript, in_javascript + 1, in_a_spreadsheet, in_a_spreadsheet + 4321, safe):
        Post.objects.create(id=id_)
    page = admin_client.get(POSTS, {"q": f"{safe} {in_javascript}, {in_a_spreadsheet}"})
    assert f"another row to {in_javascript}, {in_a_spreadsheet}." in text(page)
    assert len(listed(page)) == 3


@pytest.mark.parametrize(
    ("rounded", "distance"), [(2136426524246990800, 1), (2136426524246980000, 4321)]
)
def test_autocomplete_offers_no_row_for_a_rounded_number(admin_client, rounded, distance):
    def offered(term):
        query = {"app_label": "testapp", "model_name": "post", "field_name": "author", "term": term}
        results = admin_client.get("/admin/autocomplete/", query).json()["results"]
        return [int(result["id"]) for result in results]

    Author.objects.create(id=rounded)
    assert offered(rounded) == [rounded]
    Author.objects.create(id=rounded + distance)
    assert offered(rounded) == []
    assert offered(rounded + distance) == [rounded + distance]
