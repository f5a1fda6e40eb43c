"""The example project in headless Chromium. Set SCREENSHOTS to a folder to keep pictures."""

import os
import re
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import call_command
from playwright.sync_api import expect, sync_playwright

from tests.conftest import on
from tests.support import sharded
from tests.support.example import database_env, demo
from tests.support.remote import app
from tests.support.servers import free_port, listening, program, wait_for
from tests.support.site import sqlite
from tests.support.web import running

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

# A busy machine can take longer than Playwright's 5 s to load a page. Speed is not tested here.
expect.set_options(timeout=30_000)

pytestmark = on("sqlite", "postgresql")


@pytest.fixture
def board(site, request):
    env = database_env(site)
    if extra := getattr(request, "param", None):
        for name in (f"{extra}_settings", f"{extra}_urls"):
            site.install(f"example_project/{name}.py", name)
        env["DJANGO_SETTINGS_MODULE"] = f"{extra}_settings"
    with demo(site.folder, **env) as board, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        context = browser.new_context(base_url=board.url, viewport={"width": 1280, "height": 712})
        board.page = context.new_page()
        errors = []
        board.page.on("pageerror", lambda error: errors.append(error.message))
        yield board
        browser.close()
        assert not errors


def keep(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")


def test_ids_survive_javascript(board):
    page = board.page
    page.goto("/")
    page.get_by_label("Post", exact=True).fill("Posted with fetch(), and read back by its ID.")
    page.get_by_label("javascript").check()
    page.get_by_role("button", name="Post", exact=True).click()
    card = page.locator("article", has_text="Posted with")
    card.get_by_label("Comment").fill("Its ID came back whole.")
    card.get_by_role("button", name="Reply").click()
    expect(card.locator("li")).to_have_count(1)
    expect(card.locator(".byline")).to_contain_text("javascript")
    post_id, comment_id = card.locator(".id").all_inner_texts()

    post, comment = page.evaluate(
        "urls => Promise.all(urls.map(async url => (await fetch(url)).json()))",
        [f"/api/posts/{post_id}/", f"/api/comments/{comment_id}/"],
    )
    assert (post["id"], comment["id"], comment["post"]) == (post_id, comment_id, post_id)
    assert post["comments"] == [comment]
    bits = card.locator(".bits i").evaluate_all("all => all.map(i => +i.matches('.on'))")
    assert len(bits) == 64
    expect(card.locator("li .labels")).to_have_text(re.compile(r"time 20.*worker \d+sequence \d+"))
    assert int("".join(map(str, bits)), 2) == int(post_id)
    assert post["created_at"][:19] in card.locator(".time b").first.inner_text()
    keep(page, "board")

    page.get_by_label("Post", exact=True).fill("<b>Markup</b> stays text")
    page.keyboard.press("Enter")
    expect(page.locator(".text").first).to_have_text("<b>Markup</b> stays text")


def test_admin_autocomplete_and_time_filter(board):
    page = board.page
    page.goto("/admin/board/post/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").first.fill(board.password)
    page.get_by_role("button", name="Log in").click()
    rows = page.locator("#result_list tbody tr")
    expect(rows).to_have_count(3)
    post_id = rows.nth(1).locator(".field-id").inner_text()
    today = page.request.get(f"/api/posts/{post_id}/").json()["created_at"][:10]

    page.get_by_role("link", name="Past 7 days").click()
    expect(page).to_have_url(re.compile("id_created=week"))
    expect(rows).to_have_count(3)
    keep(page, "admin")
    for last, count in (("2020-01-01", 0), (today, 3)):
        page.get_by_label("From:").fill("2019-01-01")
        page.get_by_label("To:").fill(last)
        page.get_by_role("button", name="Filter by dates").click()
        expect(page).to_have_url(re.compile(f"id_created_to={last}"))
        expect(rows).to_have_count(count)

    page.goto("/admin/board/comment/add/")
    page.locator(".select2-selection").click()
    page.keyboard.type(post_id)
    expect(page.locator(".select2-results__option")).to_have_text([re.compile("Three posts")])
    page.keyboard.press("Enter")
    page.get_by_label("Text").fill("From the admin")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(rows.filter(has_text="From the admin").locator(".field-post_id")).to_have_text(post_id)
    page.goto(f"/admin/board/post/{post_id}/change/")
    expect(page.locator(".field-snowflake_worker_id .readonly")).to_have_text(re.compile(r"\d+"))
    keep(page, "change")
    page.get_by_role("button", name="Save as new").click()
    expect(page.locator(".success")).to_contain_text("was added")
    assert post_id not in page.url
    comments = page.request.get("/api/comments/").json()["results"]
    original, copy = sorted((c for c in comments if c["text"] == "From the admin"), key=str)
    assert original["post"] == post_id != copy["post"]
    newer = page.request.get(f"/api/comments/?since_id={original['id']}").json()["results"]
    assert (copy in newer, original in newer) == (True, False)


def test_a_note_is_shared_by_its_public_id(board):
    page = board.page
    page.goto("/")
    keep(page, "board-with-note")
    page.get_by_label("Note").fill("<b>Only</b> for those with the link.")
    page.get_by_role("button", name="Share").click()
    expect(page).to_have_url(re.compile("/notes/note_[0-9a-z]{26}/$"))
    expect(page.locator(".text")).to_have_text("<b>Only</b> for those with the link.")
    keep(page, "note")
    assert not re.search(r"\d{18}", page.content())
    url = page.url
    for mistyped in (url.replace("/note_", "/post_"), url[:-3], f"{url[:-3]}zz/"):
        assert page.goto(mistyped).status == 404
        expect(page.get_by_role("alert")).to_contain_text("no note at this address")
    keep(page, "no-note")
    page.goto("/notes/")
    page.get_by_label("Note").fill("   ")
    page.get_by_role("button", name="Share").click()
    expect(page.get_by_role("alert")).to_contain_text("besides spaces")
    expect(page.get_by_role("link", name="Board")).to_be_visible()


def test_going_back_a_list_that_is_late_and_being_offline(board):
    page, held = board.page, []
    page.goto("/")
    card = page.locator("article").first
    card.get_by_label("Comment").fill("Still here")
    card.get_by_role("button", name="Reply").click()
    expect(card).to_contain_text("Still here")
    card.locator("a.id").click()
    page.get_by_role("link", name="Post List").click()
    page.get_by_role("button", name="Filters").click()
    expect(page.get_by_label("since_id")).to_be_visible()
    keep(page, "filters")
    page.go_back(), page.go_back()
    expect(card).to_contain_text("Still here")

    page.route("**/api/posts/", lambda r: r.continue_() if r.request.post_data else held.append(r))
    page.reload()
    page.get_by_label("Post", exact=True).fill("Early")
    page.keyboard.press("Enter")
    expect(page.locator("article")).to_have_count(1)
    held[0].continue_()
    expect(page.locator("article")).to_have_count(4)

    page.context.set_offline(True)
    card = page.locator("article").last
    card.get_by_label("Comment").fill("Lost")
    card.locator("form").evaluate("form => form.scrollIntoView({block: 'end'})")
    page.keyboard.press("Enter")
    expect(card.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(card.get_by_role("alert")).to_be_in_viewport(ratio=1)


def test_the_board_under_a_slow_network_and_an_impatient_user(board):
    page, held = board.page, []
    page.goto("/")
    expect(page.locator("article")).to_have_count(3)
    tab = page.context.new_page()  # Logging in changes the CSRF token.
    tab.goto("/admin/")
    tab.get_by_label("Username").fill("admin")
    tab.get_by_label("Password").first.fill(board.password)
    tab.get_by_role("button", name="Log in").click()
    expect(tab.locator("#user-tools")).to_be_visible()

    page.route("**/api/posts/", lambda route: held.append(route))
    text = page.get_by_label("Post", exact=True)
    text.fill("Hi")
    page.get_by_role("button", name="Post", exact=True).dblclick()
    text.fill("Hill walking")
    wait_for(lambda: page.wait_for_timeout(200) or held)  # Requests arrive while Playwright waits.
    (only,) = held
    only.continue_()
    expect(page.locator("article .byline").first).to_have_text("admin")
    expect(text).to_have_value("Hill walking")

    page.route("**/api/comments/", lambda route: route.fulfill(status=503))
    card = page.locator("article").last
    card.get_by_label("Comment").fill("Kept")
    card.get_by_role("button", name="Reply").click()
    expect(card.get_by_role("alert")).to_have_text("The server answered 503.")
    expect(card.get_by_label("Comment")).to_have_value("Kept")


def test_every_post_can_be_reached_on_a_phone(board):
    page = board.page
    page.set_viewport_size({"width": 375, "height": 712})
    for number in range(100):
        assert page.request.post("/api/posts/", data={"text": f"Post {number}"}).ok
    page.goto("/")
    expect(page.locator("article")).to_have_count(100)
    keep(page, "phone")
    page.get_by_role("button", name="Older posts").click()
    expect(page.locator("article")).to_have_count(103)
    expect(page.get_by_role("button", name="Older posts")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    heights = page.locator(".labels span").evaluate_all("all => all.map(s => s.offsetHeight)")
    assert max(heights) < 30  # One line each.


@pytest.mark.parametrize("board", ["select2"], indirect=True)
def test_django_select2_needs_the_middleware(board):
    page = board.page
    while True:  # A few IDs happen to survive as numbers.
        name = f"tag-{secrets.token_hex(4)}"
        if int(page.request.post("/api/tags/", data={"name": name}).json()["id"]) % 2:
            break
    for how, expected in (("numbers", "Rejected"), ("exact", name)):
        page.goto(f"/choose/{how}")
        page.locator(".select2-selection").click()
        page.locator(".select2-search__field").fill(name)
        page.locator(".select2-results").get_by_text(name).click()
        page.get_by_role("button", name="Choose").click()
        expect(page.locator("body")).to_have_text(expected)


def test_the_pool_page_in_light_and_dark(board, site):
    page = board.page
    manage = [sys.executable, "example_project/manage.py", "snowflake_lease", "reserve"]
    for ids, note in (("0123", "billing hosts"), ("9", "search indexer")):
        subprocess.run([*manage, *ids, "--note", note], cwd=site.folder, env=board.env, check=True)
    post_id = page.request.post("/api/posts/", data={"text": "Take a lease."}).json()["id"]
    page.goto("/admin/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").first.fill(board.password)
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("link", name="Worker pool").click()
    page.get_by_label("Decode an ID").fill(f" {post_id}, ")
    page.get_by_role("button", name="Decode").click()
    expect(page.locator(".decoded dd").first).to_have_text(post_id)
    expect(page.locator(".holders")).to_contain_text("search indexer")

    page.set_viewport_size({"width": 1280, "height": 940})
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.locator(".decoded").evaluate("e => getComputedStyle(e).background"))
        keep(page, f"pool-{scheme}")
    assert len(backgrounds) == 2

    worker = page.locator(".decoded dd").nth(2).inner_text()
    page.get_by_role("link", name=f"{worker}: active", exact=True).click()
    expect(page.locator(".holders tbody th")).to_have_text([worker])
    page.get_by_role("link", name="Show the whole pool").click()
    page.set_viewport_size({"width": 375, "height": 712})
    keep(page, "pool-phone")
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_two_tabs_of_the_sharded_admin_keep_to_their_own_databases(site, new_database):
    databases = [
        new_database("postgresql") if "HOST" in site.database else sqlite(site.folder / name)
        for name in "ew"
    ]
    sharded.set_up(site, *databases, shards={"0-6": "east", "7-13": "west"})
    site.settings(ALLOWED_HOSTS=["127.0.0.1"], DEBUG=True)
    site.settings(INSTALLED_APPS=[*site.setting("INSTALLED_APPS"), "django.contrib.staticfiles"])
    process, port = site.process(), free_port()
    users = [3] * 113 + [8] * 127
    process(lambda: len(app.Photo.objects.bulk_create(app.Photo(user_id=n) for n in users)))
    session = process(lambda: sharded.admin_client().cookies["sessionid"].value)
    site.process().send(call_command, "runserver", f"127.0.0.1:{port}", "--noreload")
    wait_for(lambda: listening(port))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        url = f"http://127.0.0.1:{port}"
        context = browser.new_context(base_url=url)
        context.add_cookies([{"name": "sessionid", "value": session, "url": url}])
        first, second = context.new_page(), context.new_page()
        first.goto("/admin/app/photo/")
        first.locator("#changelist-filter").get_by_role("link", name="west").click()
        first.go_back()
        second.goto("/admin/app/photo/?database=west")
        first.reload()
        first.locator("#action-toggle").check()
        first.get_by_text("Select all 113 photos").click()
        first.locator("select[name=action]").select_option("delete_selected")
        first.locator("button[name=index]").click()
        expect(first.get_by_role("heading", name="In the database east")).to_be_visible()
        keep(first, "sharded-confirmation")
        first.locator("#content input[type=submit]").click()
        expect(first.locator(".success")).to_contain_text("113 photos")
        browser.close()
    assert process(lambda: sharded.stored(app.Photo)) == [0, 127]


ROUND_TRIP = """async () => {
  const send = (post) => fetch("/comments/", {
    method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify({post}),
  });
  const echoed = [], asNumbers = [];
  for (const post of await (await fetch("/posts/")).json()) {
    const comment = await (await send(post.id)).json();
    echoed.push((await (await fetch(`/comments/${comment.id}/`)).json()).post);
    const answer = await send(Number(post.id));
    asNumbers.push(answer.ok ? (await answer.json()).post : answer.status);
  }
  return [echoed, asNumbers];
}"""


def test_plain_serializers_and_no_setting_keep_ids_exact(site):
    site.models("commented")
    site.install("urls.py", "plain_api_urls")
    contrib = ["django.contrib.auth", "django.contrib.contenttypes"]
    site.settings(
        INSTALLED_APPS=[*contrib, "rest_framework", "django_snowflake", "app"],
        ROOT_URLCONF="urls",
        ALLOWED_HOSTS=["127.0.0.1"],
        SILENCED_SYSTEM_CHECKS=["django_snowflake.E014"],  # The fields alone have to do it.
    )
    site.migrate()
    keys = site.process()(
        lambda: [str(p.pk) for p in app.Post.objects.bulk_create(app.Post() for _ in range(150))]
    )
    port = free_port()
    with running(site, f"django-admin runserver --noreload {port}"), sync_playwright() as driver:
        wait_for(lambda: listening(port), 120)
        page = driver.chromium.launch(executable_path=program("chromium"), args=QUIET).new_page()
        page.goto(f"http://127.0.0.1:{port}/")
        echoed, as_numbers = page.evaluate(ROUND_TRIP)
    assert echoed == keys
    assert all(answer in (400, key) for answer, key in zip(as_numbers, keys, strict=True))
