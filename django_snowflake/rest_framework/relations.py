"""Serializer fields for relations that name their rows by ID."""

from copy import copy
from functools import cached_property
from typing import Any, NoReturn, Self

from django.db.models import Model
from rest_framework import serializers
from rest_framework.relations import PKOnlyObject

from ..orm.columns import id_column
from .fields import NumericIdField, SnowflakeIdField, id_class, id_schema
from .sources import model_at, query_path, related_model


class _Key(PKOnlyObject):
    def __init__(self, pk: object, model: object) -> None:
        self.pk, self.model = pk, model


class IdRelation(serializers.RelatedField[Any, Any, Any]):
    """Chooses a field for the keys, by the related model. With get_queryset(), rows tell that."""

    pk_field: Any = None

    @cached_property
    def _model(self) -> Any:
        return related_model(self)

    @cached_property
    def _key_fields(self) -> dict[object, Any]:
        return {}

    def get_attribute(self, instance: Any) -> Any:
        if self._model or not self.use_pk_only_optimization():
            return super().get_attribute(instance)
        if isinstance(instance, Model):
            owner = type(instance)
            if model := model_at(owner, query_path(owner, *self.source_attrs)):
                value = super().get_attribute(instance)  # The related row need not be fetched.
                return _Key(value.pk, model) if isinstance(value, PKOnlyObject) else value
        # DRF would keep only the key of the row, and lose its model.
        row = serializers.Field.get_attribute(self, instance)
        is_bare_key = isinstance(instance, Model) or isinstance(row, int)
        return PKOnlyObject(row) if is_bare_key and not hasattr(row, "pk") else row

    def _model_of(self, row: object) -> Any:
        return self._model or (row.model if isinstance(row, _Key) else row.__class__)

    def _key_field(self, model: Any) -> Any:
        if model not in self._key_fields:
            self._key_fields[model] = key_field(self, model)
        return self._key_fields[model]

    def _for_input(self) -> Self:
        """Return a copy whose pk_field suits the queryset. Output may lack the request for that."""
        rows, twin = self.get_queryset(), copy(self)
        vars(twin)["get_queryset"] = lambda: rows  # The project's own may make queries.
        twin.pk_field = key_field(self, getattr(rows, "model", None))
        if twin.pk_field is not self.pk_field:
            twin.pk_field._using = getattr(rows, "_db", None)
        return twin

    def fail(self, key: str, **kwargs: Any) -> NoReturn:
        column = getattr(self.pk_field, "_column", None)
        if column and column.is_public:  # DRF would print the raw key.
            for name in kwargs.keys() & {"pk_value", "value"}:
                kwargs[name] = column.write(kwargs[name])
        super().fail(key, **kwargs)


def key_field(relation: Any, model: Any) -> Any:
    """Return a new field for the IDs that name a model's rows, or else the relation's own."""
    given = getattr(relation, "pk_field", None)
    column = id_column(model, getattr(relation, "slug_field", "pk"))
    if column is None or column.gives != "key":
        return given
    is_plain = given is None or type(given) is serializers.IntegerField
    if isinstance(given, SnowflakeIdField):
        field = copy(given)
    elif (is_plain or column.is_public) and (kind := id_class(relation, column)):
        field = kind()
    else:
        return given
    field._column = column
    return field


class KeyRelatedField(IdRelation, serializers.PrimaryKeyRelatedField[Any]):
    def to_representation(self, value: Any) -> Any:
        field = self._key_field(self._model_of(value))
        return value.pk if field is None else field.to_representation(value.pk)

    def to_internal_value(self, data: object) -> Any:
        return super(KeyRelatedField, self._for_input()).to_internal_value(data)


class SnowflakeRelatedField(KeyRelatedField):
    """A relation to a model with a snowflake key."""

    def __init__(self, **kwargs: Any) -> None:
        kwargs.setdefault("pk_field", SnowflakeIdField())
        super().__init__(**kwargs)


class IdSlugRelatedField(IdRelation, serializers.SlugRelatedField[Any]):
    """A relation that names its row by an ID column, as a foreign key with to_field does."""

    def to_representation(self, obj: object) -> Any:
        field, value = self._key_field(self._model_of(obj)), super().to_representation(obj)
        return value if field is None or value is None else field.to_representation(value)

    def to_internal_value(self, data: Any) -> Any:
        twin = self._for_input()
        if twin.pk_field is not None:
            data = str(twin.pk_field.to_internal_value(data))
        return super(IdSlugRelatedField, twin).to_internal_value(data)


def string_schema(field: Any) -> dict[str, str] | None:
    """Describe a field or a relation that sends IDs as strings. Any other gives None."""
    writer = getattr(field, "pk_field", None) or field
    if not isinstance(writer, SnowflakeIdField) or isinstance(writer, NumericIdField):
        return None
    if not isinstance(field, IdRelation):
        return id_schema(writer._column)
    # Where the model is unknown, the ID may be of any kind.
    return id_schema(field._key_field(field._model)._column) if field._model else {"type": "string"}
