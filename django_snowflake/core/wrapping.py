"""Changing a method of somebody else's class."""

from collections.abc import Callable
from functools import wraps


def wrap(owner: type, name: str, wrapper: Callable[..., object]) -> None:
    """Send calls of a method to `wrapper`, with the method that it replaces as first argument."""
    stock = getattr(owner, name)

    @wraps(stock)
    def method(*args: object, **kwargs: object) -> object:
        return wrapper(stock, *args, **kwargs)

    setattr(owner, name, method)
