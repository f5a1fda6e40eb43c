from django.test import TestCase

from app.models import Post
from django_snowflake import status


class First(TestCase):
    def test_it(self):
        Post.objects.bulk_create(Post() for _ in range(100))
        assert (Post.objects.count(), status().mode) == (100, "memory")


class Second(First):
    pass
