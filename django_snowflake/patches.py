"""Every method of Django and DRF that this package replaces, and what makes it do so.

docs/architecture.md says what each is for. Functions are named by their paths, so that an optional
part is imported only by a project that uses it.
"""

from collections.abc import Callable
from functools import cache, partial, wraps
from importlib import import_module
from types import ModuleType
from typing import Any

from .core.imports import when_imported

_QUERYSET = "django.db.models:QuerySet"
_CHOICE = "django.forms:ModelChoiceField"
_DUMPDATA = "django.core.management.commands.dumpdata:Command"
_LOADDATA = "django.core.management.commands.loaddata:Command"
_SCHEMA = "drf_spectacular.openapi:AutoSchema"
_VALIDATORS = "rest_framework.validators"

# For each cause and each module of ours: a method, its replacement, and the test for whether a call
# concerns us. The test is given `self` alone, and if it says no, the call is passed on unread. The
# replacement is given the original method, and then the call's arguments.
PATCHES: dict[str, dict[str, list[tuple[str, str, str | None]]]] = {
    "an ID field": {
        "orm.inserts": [
            (f"{_QUERYSET}._insert", "insert", "has_id_field"),
            (f"{_QUERYSET}.bulk_create", "bulk_create", "has_id_field"),
        ],
    },
    "a public ID": {
        "public.fields": [
            ("django.db.models:Model.__str__", "describe", "has_public_key"),
            ("django.db.models:ForeignKey.validate", "validate", "leads_to_public"),
        ],
        "public.queries": [
            (
                "django.db.models.sql.compiler:SQLCompiler._get_combinator_part_sql",
                "combined_part",
                "combines_public_ids",
            ),
        ],
        "public.forms": [
            (f"{_CHOICE}.prepare_value", "prepare_value", "public_id_of"),
            (f"{_CHOICE}.bound_data", "bound_data", "public_id_of"),
            (f"{_CHOICE}.to_python", "choose", "public_id_of"),
            ("django.forms:ModelMultipleChoiceField.clean", "choose", "public_id_of"),
            ("django.forms:BaseModelFormSet.add_fields", "add_fields", "has_public_key"),
        ],
    },
    "a sharded model": {
        "sharding.query": [
            ("django.db.models.sql:Query.get_compiler", "get_compiler", "is_routed")
        ],
        "sharding.forms": [
            ("django.forms:BaseModelForm._post_clean", "post_clean", "edits_shard"),
            ("django.db.models:ForeignKey.formfield", "formfield", "leads_to_shard"),
            ("django.db.models:ManyToManyField.formfield", "formfield", "leads_to_shard"),
        ],
        "sharding.fixtures": [
            (f"{_DUMPDATA}.add_arguments", "add_arguments", None),
            (f"{_DUMPDATA}.handle", "dump", "has_shards"),
            (f"{_LOADDATA}.save_obj", "save_obj", "has_shards"),
        ],
    },
    "a sharded model, with DRF": {
        "sharding.routers": [
            (f"{_VALIDATORS}:{name}.__call__", "validate_everywhere", "validates_shard")
            for name in ("UniqueValidator", "UniqueTogetherValidator")
        ],
    },
    "an ID field, with DRF": {
        "rest_framework.binding": [("rest_framework.fields:Field.bind", "bind", "may_hold_ids")],
        "rest_framework.output": [
            ("rest_framework.serializers:BaseSerializer.data", "data", "is_first_read"),
        ],
    },
    "an ID field, with drf-spectacular": {
        "rest_framework.openapi": [
            (f"{_SCHEMA}._map_model_field", "map_model_field", None),
            (f"{_SCHEMA}._map_serializer_field", "map_serializer_field", None),
        ],
    },
    "a public ID, with DRF": {
        "public.rest_framework": [
            ("rest_framework.generics:GenericAPIView.get_object", "get_object", "has_lookup"),
        ],
    },
}


@cache
def install(cause: str) -> None:
    """Apply the patches that one of the keys of PATCHES needs, as their classes are imported."""
    for module_name, patches in PATCHES[cause].items():
        for patch in patches:
            when_imported(patch[0].partition(":")[0], partial(_replace, module_name, *patch))


def _replace(
    module_name: str, path: str, replacement_name: str, test_name: str | None, theirs: ModuleType
) -> None:
    class_name, name = path.partition(":")[2].split(".")
    owner = getattr(theirs, class_name)
    attribute = getattr(owner, name)
    original: Any = attribute.fget if isinstance(attribute, property) else attribute

    @cache  # Our module is imported at the first call, since it may be what is importing theirs.
    def ours() -> tuple[Any, Any]:
        module = import_module(f".{module_name}", __package__)
        return test_name and getattr(module, test_name), getattr(module, replacement_name)

    @wraps(original)
    def method(self: object, /, *args: object, **kwargs: object) -> object:
        concerns_us, replacement = ours()
        if not concerns_us or concerns_us(self):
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
