"""Finding code in the project's own apps that narrows a key to 32 bits."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from django.apps import apps
from django.conf import settings

from ..checks.columns import key_name_pattern

_NARROW = re.compile(r"(Positive)?(Small)?IntegerField")


def narrowing_code() -> Iterator[str]:
    """Describe each Cast() and ArrayField() of 32 bits that has a key's name."""
    key_name = key_name_pattern()
    if key_name is None or "django_snowflake.W006" in settings.SILENCED_SYSTEM_CHECKS:
        return
    for path in _own_files():
        with suppress(SyntaxError, ValueError):  # Python could not import such a file either.
            for line, kind, names in sorted(_narrow_calls(ast.parse(path.read_bytes()))):
                if any(key_name.fullmatch(name) or name in ("pk", "id", "ids") for name in names):
                    yield (
                        f"{path}:{line}: This {kind} has 32 bits, and by its name it holds "
                        'snowflake IDs, which would fail with "integer out of range". Use '
                        "BigIntegerField. If it holds no keys, silence django_snowflake.W006."
                    )


def _own_files() -> list[Path]:
    folders = [Path(app.path) for app in apps.get_app_configs() if app.name != "django_snowflake"]
    files = {path for folder in folders for path in folder.rglob("*.py")}
    skipped = {"site-packages", "dist-packages", "migrations"}
    return sorted(path for path in files if not skipped.intersection(path.parts))


def _narrow_calls(tree: ast.AST) -> Iterator[tuple[int, str, list[str]]]:
    """Yield the line and the function of each such call, with the names in it or before it."""
    targets: dict[ast.AST, list[ast.expr]] = {
        n.value: n.targets for n in ast.walk(tree) if isinstance(n, ast.Assign)
    }
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        function = ast.unparse(call.func)
        if function.rpartition(".")[2] in ("Cast", "ArrayField"):
            words = re.findall(r"\w+", " ".join(map(ast.unparse, [call, *targets.get(call, ())])))
            if any(map(_NARROW.fullmatch, words)):
                yield call.lineno, function, [word.rpartition("__")[2] for word in words]
