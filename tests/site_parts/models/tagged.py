from django.db import models
from taggit.managers import TaggableManager


class Post(models.Model):
    tags = TaggableManager()
