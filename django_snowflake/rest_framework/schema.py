"""How an ID is described to drf-spectacular, which need not be installed."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..core.text import ID_PATTERN

T = TypeVar("T")

ID_SCHEMA = {"type": "string", "pattern": f"^{ID_PATTERN}$"}


def described(schema: dict[str, Any]) -> Callable[[T], T]:
    try:
        from drf_spectacular.utils import extend_schema_field
    except ImportError:
        return lambda target: target
    decorator: Any = extend_schema_field(schema)
    return decorator  # type: ignore[no-any-return]
