from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.db import models
from django.urls import reverse

from django_snowflake.models import SnowflakeModel
from django_snowflake.public import PublicIdField


class User(SnowflakeModel, AbstractUser):
    class Meta(AbstractUser.Meta):
        pass


class Tag(SnowflakeModel):
    name = models.SlugField(unique=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Post(SnowflakeModel):
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True)
    text = models.CharField(max_length=280)
    tags = models.ManyToManyField(Tag, blank=True)

    class Meta:
        ordering = ["-id"]  # Newest first, with no timestamp column.

    def __str__(self) -> str:
        return self.text


class Comment(SnowflakeModel):
    post = models.ForeignKey(Post, models.CASCADE, related_name="comments")
    text = models.CharField(max_length=280)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.text


class Note(SnowflakeModel):
    """Listed nowhere, so only those who are given its address can find it."""

    public_id = PublicIdField("note")
    text = models.CharField(max_length=280)

    def __str__(self) -> str:
        return self.text

    def get_absolute_url(self) -> str:
        return reverse("note", args=[self.public_id])
