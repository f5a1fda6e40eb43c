"""Support for other libraries, which takes effect when the project imports them."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# A module of another library, and the function of ours that adds our fields to its tables.
ADAPTERS = {
    "drf_yasg.inspectors.field": "schemas:add_yasg_types",
    "graphene_django.converter": "schemas:add_graphene_types",
    "strawberry_django.fields.types": "schemas:add_strawberry_types",
}


def install() -> None:
    """Adapt the libraries that are loaded, and watch for the others, which are slow to import."""
    if _ImportWatcher not in sys.meta_path:
        sys.meta_path.insert(0, _ImportWatcher)
    for name in ADAPTERS.keys() & sys.modules.keys():
        _adapt(sys.modules[name])


def _adapt(module: ModuleType) -> None:
    resolve_name(f"{__name__}.{ADAPTERS[module.__name__]}")(module)


class _ImportWatcher:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in ADAPTERS else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: ModuleType) -> None:
                execute(module)
                _adapt(module)

            spec.loader.exec_module = execute_and_adapt
        return spec  # type: ignore[no-any-return]
