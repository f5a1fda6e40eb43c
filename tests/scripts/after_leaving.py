"""Writes and reads rows where the package cannot be imported, and prints what it finds."""

import json
from importlib.util import find_spec

import django
from django.core.management import call_command
from django.test import Client

assert find_spec("django_snowflake") is None
django.setup()
call_command("migrate", verbosity=0, skip_checks=False)
call_command("makemigrations", check=True, verbosity=0)

from app.models import Note, Post  # noqa: E402

new = Note.objects.create(post=Post.objects.create())
stored_elsewhere = Post.objects.create(pk=2**60)
for row in (new, new.post, stored_elsewhere):
    row.tags.add("snow")
found = {
    "new": [new.pk, new.post_id],
    "tags": [list(row.tags.names()) for row in (*Note.objects.all(), *Post.objects.all())],
    "sent": Client().get("/notes/", headers={"Accept": "application/json"}).text,
}
print(json.dumps(found))
