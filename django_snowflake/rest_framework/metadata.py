"""How an ID is described in the answer to OPTIONS."""

from typing import Any

from rest_framework.metadata import SimpleMetadata
from rest_framework.relations import ManyRelatedField

from .fields import IdSlugRelatedField, NumericIdField, SnowflakeIdField, SnowflakeRelatedField
from .schema import id_schema


def install_labels() -> None:
    """Have DRF's own class give the right types. The pattern needs SnowflakeMetadata."""
    SimpleMetadata.label_lookup[NumericIdField] = "integer"
    for field_class in (SnowflakeIdField, SnowflakeRelatedField, IdSlugRelatedField):
        SimpleMetadata.label_lookup[field_class] = "string"


def _is_id_string(field: object) -> bool:
    field = getattr(field, "pk_field", None) or field
    return isinstance(field, SnowflakeIdField) and not isinstance(field, NumericIdField)


def _schema(field: object) -> dict[str, str]:
    if getattr(field, "_goes_by_rows", False):  # The ID may be of any kind.
        return {"type": "string"}
    return id_schema(getattr(field, "_public", None))


class SnowflakeMetadata(SimpleMetadata):
    """Adds the pattern of an ID, and describes a relation to many as a list of them."""

    def get_field_info(self, field: Any) -> dict[str, Any]:
        info = super().get_field_info(field)
        if isinstance(field, ManyRelatedField) and _is_id_string(field.child_relation):
            return info | {"type": "list", "child": _schema(field.child_relation)}
        return info | _schema(field) if _is_id_string(field) else info
