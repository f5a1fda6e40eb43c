"""As many tables as the setting TABLES says, which foreign keys join into one group."""

from django.conf import settings
from django.db import models


class Post(models.Model):
    pass


for number in range(settings.TABLES - 1):
    link = models.ForeignKey(Post, models.CASCADE)
    type(f"Child{number}", (models.Model,), {"__module__": __name__, "post": link})
