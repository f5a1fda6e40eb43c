"""Lets a migration's operation print as `migrate` does, although Django tells it no verbosity."""

from contextvars import ContextVar

from django.core.management.base import OutputWrapper

_output: ContextVar[OutputWrapper | None] = ContextVar("output", default=None)


def begin(*, verbosity: int, stdout: OutputWrapper | None = None, **kwargs: object) -> None:
    """Receives pre_migrate."""
    _output.set(stdout if verbosity else None)


def end(**kwargs: object) -> None:
    """Receives post_migrate."""
    _output.set(None)


def report(text: str) -> None:
    if output := _output.get():
        output.write(f"\n    {text}", ending="")
        output.flush()
