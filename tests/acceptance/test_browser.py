"""The example project in headless Chromium. Set SCREENSHOTS to a folder to keep pictures."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.example import demo
from tests.support.servers import program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def board(tmp_path):
    with demo(tmp_path) as board, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        board.page = browser.new_page(base_url=board.url, viewport={"width": 1280, "height": 712})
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
    page.get_by_role("button", name="Post").click()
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
    bits = card.locator(".bits i").evaluate_all("all => all.map(i => +(i.className == 'on'))")
    assert int("".join(map(str, bits)), 2) == int(post_id)
    assert post["created_at"][:19] in card.locator(".time b").inner_text()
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
    assert page.goto(page.url.replace("/note_", "/post_")).status == 404
