"""What the commands share: subcommands, errors without tracebacks, and tables."""

import json
import os
import sys
from argparse import SUPPRESS
from collections.abc import Callable, Sequence
from copy import copy
from datetime import datetime
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError, CommandParser

from ..core.errors import SnowflakeError

AddAction = Callable[[str], CommandParser]


class ActionCommand(BaseCommand):
    """Runs the method `do_<action>`, whose docstring is the action's help."""

    requires_system_checks = ()  # These commands are for when something is wrong, too.
    # The flags of the action "list", which is the default of a command that has any.
    list_flags: dict[str, str] = {}

    def add_actions(self, add: AddAction) -> None:
        raise NotImplementedError

    def add_arguments(self, parser: CommandParser) -> None:
        shared = [option for option in parser._actions if option.dest not in ("help", "version")]
        actions = parser.add_subparsers(dest="action", required=not self.list_flags)

        def add(name: str) -> CommandParser:
            summary = self._method(name).__doc__
            action = actions.add_parser(name, help=summary, description=summary)
            for option in map(copy, shared):  # People put --settings last.
                option.default = option.help = SUPPRESS
                action._add_action(option)
            return action

        if self.list_flags:
            listing = add("list")
            for flag, summary in self.list_flags.items():
                parser.add_argument(flag, action="store_true", help=summary)
                listing.add_argument(flag, action="store_true", default=SUPPRESS, help=summary)
        self.add_actions(add)

    def run_from_argv(self, argv: list[str]) -> None:
        try:
            super().run_from_argv(argv)
            sys.stdout.flush()
        except BrokenPipeError:  # The reader, such as `head`, has had enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Exit flushes again.
            sys.exit(1)

    def handle(self, *args: object, **options: Any) -> None:
        try:
            self._method(options["action"] or "list")(**options)
        except (SnowflakeError, ImproperlyConfigured) as error:
            raise CommandError(printable(error)) from error

    def _method(self, action: str) -> Callable[..., None]:
        method: Callable[..., None] = getattr(self, f"do_{action.replace('-', '_')}")
        return method

    def say(self, text: str) -> None:
        """Print a line so that it is seen at once, also through a pipe."""
        self.stdout.write(printable(text))
        self.stdout.flush()

    def write_json(self, data: object) -> None:
        self.stdout.write(json.dumps(data, indent=2, default=timestamp))

    def write_table(self, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        lines = [headings, *([printable(cell) for cell in row] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            self.stdout.write("  ".join(map(str.ljust, line, widths)).rstrip())


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def printable(value: object) -> str:
    """Escape text so that it cannot move a terminal's cursor or forge a line."""
    if value is None:
        return "-"
    text = timestamp(value) if isinstance(value, datetime) else str(value)
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
