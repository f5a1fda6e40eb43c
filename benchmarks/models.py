import uuid
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import functions

from django_snowflake.fields import SnowflakeAutoField, SnowflakeField
from django_snowflake.public import PublicIdField

KEYS = {
    "BigAutoField": lambda: models.BigAutoField(primary_key=True),
    "SnowflakeAutoField": SnowflakeAutoField,
    "SnowflakeField": SnowflakeField,
    "uuid4": lambda: models.UUIDField(primary_key=True, default=uuid.uuid4),
}
if hasattr(functions, "UUID7") and settings.BENCHMARK_POSTGRES_VERSION >= 18:
    KEYS["UUID7"] = lambda: models.UUIDField(primary_key=True, db_default=functions.UUID7())


def _model(name: str, key: str, **fields: Any) -> Any:
    fields |= {"id": KEYS[key](), "title": models.CharField(max_length=50, default="")}
    return type(f"{name}{key}", (models.Model,), {"__module__": __name__, **fields})


def _link(model: Any) -> models.ForeignKey:
    return models.ForeignKey(model, models.CASCADE)


PARENTS = {key: _model("Parent", key) for key in KEYS}
CHILDREN = {key: _model("Child", key, parent=_link(PARENTS[key])) for key in KEYS}
LINKS = {
    key: _model("Link", key, parent=_link(PARENTS[key]), child=_link(CHILDREN[key])) for key in KEYS
}
Shared = _model("Shared", "SnowflakeField", public_id=PublicIdField("shared"))
WIDE = {
    key: _model(
        "Wide",
        key,
        views=models.IntegerField(default=0),
        is_public=models.BooleanField(default=True),
        body=models.TextField(default="Hello"),
    )
    for key in ("BigAutoField", "SnowflakeAutoField")
}
