"""As if a later Django had given two private methods other arguments."""

from django.db import models

models.QuerySet._insert = models.Model._save_table = lambda self, *args, **kwargs: (args, kwargs)
