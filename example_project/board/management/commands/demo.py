import secrets
import socket
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser, call_command
from django.db import transaction

from board.models import Comment, Post, Tag, User

SAMPLES = [
    (
        "ids",
        "This post had its ID before it was saved.",
        "So did this comment, which points to it.",
    ),
    ("django", "Three posts and their comments took two INSERTs.", "And no query for any ID."),
    ("javascript", "The API sends IDs as strings.", "As numbers, JavaScript would round them."),
]


class Command(BaseCommand):
    help = "Adds sample posts, gives the user admin a new password, and shows the IDs and leases."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=8000, help="where the server will listen")

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                raise CommandError(
                    f"The port {port} is in use, perhaps by this demo. The password is unchanged. "
                    f"Stop that server, or run: make demo PORT={port + 1}"
                )
        password = secrets.token_urlsafe(12)
        admin, _ = User.objects.get_or_create(username="admin")
        admin.is_staff = admin.is_superuser = True
        admin.set_password(password)
        admin.save()
        if not Post.objects.exists():
            self.add_samples(admin)

        self.stdout.write("\nThe newest posts")
        ids = Post.objects.values_list("id", flat=True)[:5]
        call_command("snowflake", "decode", *map(str, ids), stdout=self.stdout)
        self.stdout.write("\nA new ID, and the lease that it came from")
        call_command("snowflake", "new", stdout=self.stdout)
        call_command("snowflake_lease", stdout=self.stdout)
        self.stdout.write(f"\nLog in at /admin/ as admin, with the new password {password}\n\n")

    @transaction.atomic
    def add_samples(self, author: User) -> None:
        posts, comments, links = [], [], []
        for name, text, reply in SAMPLES:
            post = Post(author=author, text=text)
            posts.append(post)
            comments.append(Comment(post=post, text=reply))
            links.append(Post.tags.through(post=post, tag=Tag.objects.get_or_create(name=name)[0]))
        Post.objects.bulk_create(posts)
        Comment.objects.bulk_create(comments)
        Post.tags.through.objects.bulk_create(links)
