"""Uses the README's project, and prints how many lines each of our loaded modules has."""

import json
import sys
from pathlib import Path

from blog.models import Post
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client

call_command("check", verbosity=0, stdout=sys.stderr)
client = Client(SERVER_NAME="localhost")
client.force_login(User.objects.create_superuser("root"))
for path in ("/serializer", "/admin/blog/post/?q=1", f"/admin/blog/post/{Post.objects.get().pk}/"):
    assert client.get(path, follow=True).status_code == 200
assert client.post("/admin/blog/post/add/", {"title": "New"}).status_code == 302
ours = {name: module for name, module in sys.modules.items() if name.startswith("django_snowflake")}
files = {f"{name}.": Path(module.__file__) for name, module in ours.items()}
print(json.dumps({name: file.read_text().count("\n") for name, file in files.items()}))
