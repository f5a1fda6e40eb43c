"""Finding the ID column behind a field or a name, and what a database shows of its table."""

from collections.abc import Callable
from typing import Any

from django.apps import apps
from django.core.exceptions import FieldDoesNotExist
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.options import Options

from .fields import AnyField, IdField

ModelOrInstance = type[models.Model] | models.Model


def is_model(value: object) -> bool:
    """Return True for a model or an instance. Other packages pass objects that resemble one."""
    return isinstance(getattr(value, "_meta", None), Options)


def source_field(field: object) -> object:
    """Return the field whose values `field` holds, following any foreign keys."""
    seen = []
    while isinstance(field, models.ForeignKey):
        # A relation that is mistyped, or leads back to itself, is for Django's checks to report.
        if isinstance(field.remote_field.model, str) or field in seen:
            return None
        seen.append(field)
        try:
            field = field.target_field
        except FieldDoesNotExist:
            return None
    return field


def id_field(field: object) -> IdField | None:
    """Return the ID field whose values `field` holds, if it holds any."""
    source = source_field(field)
    return source if isinstance(source, IdField) else None


def issuing_fields(fields: list[AnyField] | tuple[AnyField, ...]) -> list[IdField]:
    return [field for field in fields if isinstance(field, IdField) and field.auto]


def key_chain(model: ModelOrInstance) -> list[AnyField]:
    """Return a model's primary key and, while that is a link to a parent, the parent's key."""
    chain: list[AnyField] = [model._meta.pk]
    while (link := chain[-1]).remote_field and link.remote_field.parent_link:
        parents = [parent for parent, field in link.model._meta.parents.items() if field is link]
        if not parents:
            break
        chain.append(parents[0]._meta.pk)
    return chain


def field_at(model: Any, path: str) -> Any:
    """Return the field that "pk", "author_id" or "post__author" names, or None."""
    field: Any = None
    for name in path.split("__"):
        if not is_model(model):
            return None
        try:
            field = model._meta.pk if name == "pk" else model._meta.get_field(name)
        except FieldDoesNotExist:
            return None
        model = field.related_model
    return field


def get_transform(original: Callable[..., object], link: AnyField, name: str) -> object:
    """Give a link the transforms of the ID that it leads to, so that pk__created_at works."""
    found = original(link, name)
    if found is None and (target := id_field(link)):
        return target.get_transform(name)
    return found


def generic_keys() -> list[tuple[Any, Any, Any]]:
    """Return the model, the content type and the object ID of each generic relation."""
    found = []
    for model in apps.get_models():
        pairs = [
            (field.ct_field, field.fk_field)
            for field in model._meta.private_fields
            if hasattr(field, "fk_field")
        ]
        if model._meta.label == "admin.LogEntry":  # It has the columns, but not the field.
            pairs.append(("content_type", "object_id"))
        for names in pairs:
            content_type, object_id = (field_at(model, name) for name in names)
            if content_type and object_id:
                found.append((object_id.model, content_type, object_id))
    # A proxy or a child can inherit one, or declare one on its parent's columns.
    return list(dict.fromkeys(found))


def unique_field_sets(model: ModelOrInstance) -> list[list[AnyField]]:
    """Return the fields of each unique constraint of a model's own table."""
    options = (model._meta.concrete_model or model)._meta
    names = [
        *([field.name] for field in options.local_fields if field.unique),
        *options.unique_together,
        *(constraint.fields for constraint in options.total_unique_constraints),
    ]
    return [[field for name in each if (field := field_at(model, name))] for each in names]


def label_of(field: AnyField) -> str:
    return f"{field.model._meta.label_lower}.{field.name}"


def column_names(connection: BaseDatabaseWrapper, table: str) -> list[str]:
    """Return the columns that a table or a view has now. One that is missing has none."""
    introspection = connection.introspection
    with connection.cursor() as cursor:
        if table not in introspection.table_names(cursor, include_views=True):
            return []
        return [column.name for column in introspection.get_table_description(cursor, table)]


def can_hide_rows(connection: BaseDatabaseWrapper, table: str) -> bool:
    """Return True if row-level security applies to this quoted table for the present role."""
    if connection.vendor != "postgresql":
        return False
    with connection.cursor() as cursor:
        cursor.execute("SELECT row_security_active(to_regclass(%s))", [table])
        return bool(cursor.fetchone()[0])
