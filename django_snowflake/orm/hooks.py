"""Everything that is changed in Django's ORM, for what a field cannot do by itself.

The changes are made to Django's own classes, so that they hold for any manager and for other
packages' models. Each leaves a model without an ID field as it is.
"""

from functools import cache

from django.db import models
from django.db.models.signals import class_prepared

from ..core.wrapping import wrap
from . import inheritance, inserts, paths, saving


@cache
def install() -> None:
    """Called when the first ID field joins a model. AppConfig.ready() would be too late."""
    class_prepared.connect(inheritance.note_defaults)
    wrap(models.Model, "save_base", inheritance.save_base)
    wrap(models.Model, "_save_table", saving.save_table)
    wrap(models.Model, "validate_unique", saving.validate_unique)
    wrap(models.QuerySet, "_insert", inserts.insert)
    wrap(models.QuerySet, "bulk_create", inserts.bulk_create)
    wrap(models.OneToOneField, "get_transform", paths.get_transform)
