"""How an ID is described to drf-spectacular, which need not be installed."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..core.text import ID_PATTERN, PUBLIC_BODY_PATTERN
from ..orm.public import PublicField

T = TypeVar("T")

ID_SCHEMA = {"type": "string", "pattern": f"^{ID_PATTERN}$"}


def id_schema(public: PublicField | None) -> dict[str, str]:
    return ID_SCHEMA | ({"pattern": f"^{public.prefix}{PUBLIC_BODY_PATTERN}$"} if public else {})


def described(schema: dict[str, Any]) -> Callable[[T], T]:
    try:
        from drf_spectacular.utils import extend_schema_field
    except ImportError:
        return lambda target: target
    decorator: Any = extend_schema_field(schema)
    return decorator  # type: ignore[no-any-return]
