"""The two ways in which this package replaces a method. docs/architecture.md lists every use."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from django.db.models import Model

Method = TypeVar("Method", bound=Callable[..., object])


def replacing(
    original: Method,
    replacement: Callable[..., object],
    when: Callable[[Any], object] = lambda self: True,
) -> Method:
    """Return a method that calls `replacement` with the original and the call's arguments.

    `when` is given `self` alone. If it says no, the call is passed on unread.
    """

    @wraps(original)
    def method(self: object, /, *args: object, **kwargs: object) -> object:
        if when(self):
            return replacement(original, self, *args, **kwargs)
        return original(self, *args, **kwargs)

    return cast("Method", method)


def extend_model(
    model: type[Model], overridden: Callable[..., object], replacement: Callable[..., object]
) -> None:
    """Override a method of Model in one model that has a field of ours, as if its author had."""
    # Another package may have replaced it with a function whose own name is different.
    name = next(name for name, value in vars(Model).items() if value is overridden)

    def inherited(self: Any, /, *args: object, **kwargs: object) -> object:
        return getattr(super(model, self), name)(*args, **kwargs)

    original = vars(model).get(name, inherited)

    @wraps(getattr(model, name))
    def method(self: object, /, *args: object, **kwargs: object) -> object:
        return replacement(original, self, *args, **kwargs)

    setattr(model, name, method)
