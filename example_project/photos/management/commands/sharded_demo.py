from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandParser, call_command

from photos.models import Photo


class Command(BaseCommand):
    help = "Migrates every database, adds a photo for a few users, and shows where each went."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=8000, help="where the server will listen")

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        for alias in settings.DATABASES:
            call_command("migrate", database=alias, verbosity=0)
        call_command("demo", port=port, stdout=self.stdout)
        for user_id in (31341, 7, 1999):
            photo, _ = Photo.objects.get_or_create(user_id=user_id, caption="A sunset")
            photo.likes.get_or_create(name="admin")
        for photo in Photo.objects.across_shards():
            self.stdout.write(
                f"Photo {photo.id} of user {photo.user_id} is on shard {photo.decoded_id.shard}, "
                f"in the database {photo._state.db}."
            )
