"""Models that know nothing of snowflakes."""

from django.db import models
from model_utils import FieldTracker
from simple_history.models import HistoricalRecords


class Label(models.Model):
    name = models.CharField(max_length=50, unique=True)
    uses = models.IntegerField(default=0)


class Article(models.Model):
    title = models.CharField(max_length=50, default="")
    labels = models.ManyToManyField(Label, blank=True)


class Draft(Article):
    class Meta:
        proxy = True


class Review(Article):
    stars = models.IntegerField(default=0)


class Remark(models.Model):
    article = models.ForeignKey(Article, models.CASCADE, related_name="remarks")
    text = models.CharField(max_length=50, default="")


class Page(models.Model):
    title = models.CharField(max_length=50)
    tracker = FieldTracker()
    history = HistoricalRecords(use_base_model_db=True)
