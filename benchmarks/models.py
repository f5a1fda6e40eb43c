import uuid
from typing import Any

from django.db import models

from django_snowflake.fields import SnowflakeField
from django_snowflake.public import PublicIdField

KEYS = {
    "BigAutoField": lambda: models.BigAutoField(primary_key=True),
    "SnowflakeField": SnowflakeField,
    "uuid4": lambda: models.UUIDField(primary_key=True, default=uuid.uuid4),
}


def _model(name: str, key: str, **fields: Any) -> Any:
    fields |= {"id": KEYS[key](), "title": models.CharField(max_length=50, default="")}
    return type(f"{name}{key}", (models.Model,), {"__module__": __name__, **fields})


PARENTS = {key: _model("Parent", key) for key in KEYS}
CHILDREN = {
    key: _model("Child", key, parent=models.ForeignKey(PARENTS[key], models.CASCADE))
    for key in KEYS
}
Shared = _model("Shared", "SnowflakeField", public_id=PublicIdField("shared"))
