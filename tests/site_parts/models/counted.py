from django.db import models


class Post(models.Model):
    written = models.DateTimeField()


class Comment(models.Model):
    post = models.ForeignKey(Post, models.CASCADE)
