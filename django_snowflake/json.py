"""JSON that JavaScript reads exactly."""

from collections.abc import Iterator
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from .core.text import MAX_SAFE_INTEGER

__all__ = ["SnowflakeJSONEncoder"]


class SnowflakeJSONEncoder(DjangoJSONEncoder):
    """Writes each integer that JavaScript would round as a string.

    An ID is a plain int, so only its size can tell.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # A subclass's default(), or one that is passed in, may return IDs too.
        default = self.default
        self.default = lambda o: _exact(default(o))  # type: ignore[method-assign]

    def iterencode(self, o: object, _one_shot: bool = False) -> Iterator[str]:
        return super().iterencode(_exact(o), _one_shot)


def _exact(value: object) -> object:
    if isinstance(value, int):
        return str(int(value)) if abs(value) > MAX_SAFE_INTEGER else value
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_exact(item) for item in value]
    return value
