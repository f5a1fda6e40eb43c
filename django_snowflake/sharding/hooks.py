"""What a project with sharded models needs changed in Django and DRF."""

from functools import cache

from django import forms
from django.apps import apps
from django.core.management.commands import dumpdata, loaddata
from django.db import models
from django.db.models import sql

from ..core.wrapping import wrap
from . import fixtures, query, validation


@cache
def install() -> None:
    wrap(sql.Query, "get_compiler", query.get_compiler)
    wrap(forms.BaseModelForm, "_post_clean", validation.post_clean)
    wrap(models.ForeignKey, "formfield", validation.formfield)
    wrap(models.ManyToManyField, "formfield", validation.formfield)
    wrap(dumpdata.Command, "handle", fixtures.dump)
    wrap(loaddata.Command, "save_obj", fixtures.save_obj)
    if apps.is_installed("rest_framework"):
        from rest_framework import validators

        for validator in (validators.UniqueValidator, validators.UniqueTogetherValidator):
            wrap(validator, "__call__", validation.call_unique_validator)
