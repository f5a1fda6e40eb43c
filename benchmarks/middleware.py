"""What SnowflakeJSONMiddleware adds to a whole request, and what it costs for each megabyte."""

import json
import tempfile
import timeit
from functools import partial
from pathlib import Path

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from django_snowflake import next_ids
from django_snowflake.middleware import SnowflakeJSONMiddleware
from tests.support.site import Site

from .measure import report

PAGES = {"A DRF list of 100 rows": "/api/", "An admin page of 100 rows": "/admin/app/post/"}


def request_ratios(url: str) -> list[float]:
    """Runs in a site's process. A client keeps the middleware that its first request had."""
    from django.conf import settings
    from django.contrib.auth.models import User
    from django.test import Client, override_settings

    from app.models import Post
    from benchmarks.measure import Rounds

    Post.objects.bulk_create(Post() for _ in range(100 - Post.objects.count()))
    user = User.objects.get_or_create(username="admin", is_staff=True, is_superuser=True)[0]
    rivals = {}
    for name, middleware in {
        "with": settings.MIDDLEWARE,
        "without": settings.MIDDLEWARE[:-1],
    }.items():
        client = Client()
        client.force_login(user)
        with override_settings(MIDDLEWARE=middleware):
            if str(Post.objects.latest("pk").pk) not in client.get(url).text:
                raise RuntimeError(f"{url} does not list the rows")
        rivals[name] = partial(timeit.timeit, partial(client.get, url), number=1)
    return sorted(Rounds(rivals, 500).ratios("with", "without"))


def run() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Site(Path(folder), settings.DATABASES["default"]) as site,
    ):
        site.models("post")
        site.with_admin("list_urls", "rest_framework")
        site.migrate()
        for label, url in PAGES.items():
            process = site.process()
            process.send(request_ratios, url)
            ratios = process.receive(600)
            detail = f"quartiles {ratios[125]:.3f} to {ratios[375]:.3f}"
            report(f"{label}: with / without", ratios[250], detail)
    for label, kind in (("strings", str), ("numbers", int)):
        body = json.dumps([{"id": kind(id_), "title": "Hello"} for id_ in next_ids(20_000)])
        middleware = SnowflakeJSONMiddleware(
            lambda _, body=body: HttpResponse(body, "application/json")
        )
        seconds = min(timeit.repeat(partial(middleware, HttpRequest()), number=1, repeat=20))
        report(f"Milliseconds a megabyte, with IDs as {label}", seconds * 1e9 / len(body))
