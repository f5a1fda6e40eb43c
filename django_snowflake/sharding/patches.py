"""What is replaced in Django and DRF once a model is sharded."""

from functools import cache

from django.core.management.commands.dumpdata import Command as Dump
from django.core.management.commands.loaddata import Command as Load
from django.db.models import ForeignKey, ManyToManyField
from django.db.models.sql import Query
from django.forms import BaseModelForm

from ..patches import replacing
from .fixtures import add_arguments, dump, has_shards, save_obj
from .forms import edits_shard, formfield, leads_to_shard, post_clean
from .query import get_compiler, is_routed
from .routers import validate_everywhere, validates_shard


@cache
def install() -> None:
    Query.get_compiler = replacing(Query.get_compiler, get_compiler, when=is_routed)
    BaseModelForm._post_clean = replacing(BaseModelForm._post_clean, post_clean, when=edits_shard)  # type: ignore[attr-defined]
    for link in (ForeignKey, ManyToManyField):
        link.formfield = replacing(link.formfield, formfield, when=leads_to_shard)
    Dump.add_arguments = replacing(Dump.add_arguments, add_arguments)
    Dump.handle = replacing(Dump.handle, dump, when=has_shards)
    Load.save_obj = replacing(Load.save_obj, save_obj, when=has_shards)


@cache
def install_in_drf() -> None:
    from rest_framework.validators import UniqueTogetherValidator, UniqueValidator

    for kind in (UniqueValidator, UniqueTogetherValidator):
        kind.__call__ = replacing(kind.__call__, validate_everywhere, when=validates_shard)
