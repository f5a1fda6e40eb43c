"""What is replaced in Django once a model has a public ID."""

from functools import cache

from django.db.models import ForeignKey, Model
from django.db.models.sql.compiler import SQLCompiler
from django.forms import BaseModelFormSet, ModelChoiceField, ModelMultipleChoiceField

from ..patches import replacing
from . import fields, forms, queries


@cache
def install() -> None:
    Model.__str__ = replacing(Model.__str__, fields.describe, when=fields.has_public_key)
    ForeignKey.validate = replacing(
        ForeignKey.validate, fields.validate, when=fields.leads_to_public
    )
    combine = SQLCompiler._get_combinator_part_sql  # type: ignore[attr-defined]
    combine = replacing(combine, queries.combined_part, when=queries.combines_public_ids)
    SQLCompiler._get_combinator_part_sql = combine  # type: ignore[attr-defined]
    one, many, when = ModelChoiceField, ModelMultipleChoiceField, forms.public_id_of
    one.prepare_value = replacing(one.prepare_value, forms.prepare_value, when)
    one.bound_data = replacing(one.bound_data, forms.bound_data, when)
    one.to_python = replacing(one.to_python, forms.choose, when)
    many.clean = replacing(many.clean, forms.choose, when)
    BaseModelFormSet.add_fields = replacing(
        BaseModelFormSet.add_fields, forms.add_fields, when=forms.has_public_key
    )
