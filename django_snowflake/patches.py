"""Every method of Django and DRF that this package replaces, and what makes it do so.

docs/architecture.md says what each is for. Functions are named by their paths, so that an optional
part is imported only by a project that uses it.
"""

from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, NamedTuple


class Patch(NamedTuple):
    method: str
    module: str  # Ours, which has the next two.
    concerns_us: str  # It is given `self` alone. If it says no, the call goes on unread.
    replacement: str  # It is given the original method, and then the call's arguments.


_QUERYSET = "django.db.models:QuerySet"
_CHOICE = "django.forms:ModelChoiceField"
_COMMANDS = "django.core.management.commands"

PATCHES = {
    "an ID field": [
        Patch(f"{_QUERYSET}._insert", "orm.inserts", "has_id_field", "insert"),
        Patch(f"{_QUERYSET}.bulk_create", "orm.inserts", "has_id_field", "bulk_create"),
    ],
    "a public ID": [
        Patch("django.db.models:Model.__str__", "public.models", "has_public_key", "describe"),
        Patch(
            "django.db.models:ForeignKey.validate", "public.models", "leads_to_public", "validate"
        ),
        Patch(f"{_QUERYSET}.bulk_update", "public.models", "has_public_id", "bulk_update"),
        Patch(
            "django.db.models.sql.compiler:SQLCompiler._get_combinator_part_sql",
            "public.queries",
            "combines_public_ids",
            "combined_part",
        ),
        Patch(f"{_CHOICE}.prepare_value", "public.forms", "public_id_of", "prepare_value"),
        Patch(f"{_CHOICE}.bound_data", "public.forms", "public_id_of", "bound_data"),
        Patch(f"{_CHOICE}.to_python", "public.forms", "public_id_of", "choose"),
        Patch(
            "django.forms:ModelMultipleChoiceField.clean", "public.forms", "public_id_of", "choose"
        ),
        Patch(
            "django.forms:BaseModelFormSet.add_fields",
            "public.forms",
            "has_public_key",
            "add_fields",
        ),
    ],
    "a sharded model": [
        Patch(
            "django.db.models.sql:Query.get_compiler", "sharding.query", "is_routed", "get_compiler"
        ),
        Patch(
            "django.forms:BaseModelForm._post_clean", "sharding.forms", "edits_shard", "post_clean"
        ),
        Patch(
            "django.db.models:ForeignKey.formfield", "sharding.forms", "leads_to_shard", "formfield"
        ),
        Patch(
            "django.db.models:ManyToManyField.formfield",
            "sharding.forms",
            "leads_to_shard",
            "formfield",
        ),
        Patch(
            f"{_COMMANDS}.dumpdata:Command.add_arguments", "sharding.fixtures", "", "add_arguments"
        ),
        Patch(f"{_COMMANDS}.dumpdata:Command.handle", "sharding.fixtures", "has_shards", "dump"),
        Patch(
            f"{_COMMANDS}.loaddata:Command.save_obj", "sharding.fixtures", "has_shards", "save_obj"
        ),
    ],
    "a sharded model, with DRF": [
        Patch(
            f"rest_framework.validators:{name}.__call__",
            "sharding.uniqueness",
            "validates_shard",
            "validate_everywhere",
        )
        for name in ("UniqueValidator", "UniqueTogetherValidator")
    ],
    "an ID field, with DRF": [
        Patch("rest_framework.fields:Field.bind", "rest_framework.binding", "may_hold_ids", "bind"),
        Patch(
            "rest_framework.serializers:BaseSerializer.data",
            "rest_framework.output",
            "is_first_read",
            "data",
        ),
    ],
    "an ID field, with drf-spectacular": [
        Patch(f"drf_spectacular.openapi:AutoSchema._{name}", "rest_framework.spectacular", "", name)
        for name in ("map_model_field", "map_serializer_field")
    ],
    "a public ID, with DRF": [
        Patch(
            "rest_framework.generics:GenericAPIView.get_object",
            "rest_framework.views",
            "has_lookup",
            "get_object",
        )
    ],
}


@cache
def install(cause: str) -> None:
    """Apply the patches that one of the keys of PATCHES needs."""
    for patch in PATCHES[cause]:
        owner, _, name = patch.method.rpartition(".")
        module = import_module(f".{patch.module}", __package__)
        concerns_us = getattr(module, patch.concerns_us) if patch.concerns_us else lambda _: True
        _replace(resolve_name(owner), name, concerns_us, getattr(module, patch.replacement))


def _replace(
    owner: type, name: str, concerns_us: Callable[[Any], object], replacement: Callable[..., object]
) -> None:
    attribute = getattr(owner, name)
    original: Any = attribute.fget if isinstance(attribute, property) else attribute

    @wraps(original)
    def method(self: object, /, *args: object, **kwargs: object) -> object:
        if concerns_us(self):
            return replacement(original, self, *args, **kwargs)
        return original(self, *args, **kwargs)

    setattr(owner, name, property(method) if isinstance(attribute, property) else method)


def extend_model(model: type, name: str, replacement: Callable[..., object]) -> None:
    """Override a method in one model that has a field of ours, as if its author had."""

    def inherited(self: Any, /, *args: object, **kwargs: object) -> object:
        return getattr(super(model, self), name)(*args, **kwargs)

    original = vars(model).get(name, inherited)

    @wraps(getattr(model, name))
    def method(self: object, /, *args: object, **kwargs: object) -> object:
        return replacement(original, self, *args, **kwargs)

    setattr(model, name, method)
