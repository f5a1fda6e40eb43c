from django.db import models
from simple_history.models import HistoricalRecords


class Note(models.Model):
    target = models.IntegerField()
    history = HistoricalRecords()
