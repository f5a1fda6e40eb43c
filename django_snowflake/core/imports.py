"""Acting on another package's module without importing it, which would slow every start."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_waiting: dict[str, list[Callable[[ModuleType], object]]] = {}


def when_imported(name: str, action: Callable[[ModuleType], object]) -> None:
    """Call `action` with a module: now if it is loaded, or else before its importer gets it."""
    if name in sys.modules:
        action(sys.modules[name])
        return
    _waiting.setdefault(name, []).append(action)
    if _Watcher not in sys.meta_path:
        sys.meta_path.insert(0, _Watcher)


class _Watcher:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        finders = sys.meta_path[sys.meta_path.index(_Watcher) + 1 :]
        spec: Any = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                # The loader of a zip file serves other modules too.
                for action in _waiting.pop(module.__name__, ()):
                    action(module)

            spec.loader.exec_module = execute_and_act
        return spec  # type: ignore[no-any-return]
