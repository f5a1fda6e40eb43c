"""Telling one copy of a table from another, since a copy may lack the latest writes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

UNKNOWN_SERVER = "server unknown"
_TIMELINE = re.compile(r"server -?\d+ timeline \w*")


class Loss(IntEnum):
    """Whether a table has lost writes."""

    NONE = 0
    POSSIBLE = 1  # It has changed in a way that a restart or routine upkeep can explain too.
    LIKELY = 2  # It has been failed over or restored.


@dataclass(frozen=True, slots=True)
class Identity:
    # Release 1.1 compares this as a whole, so its form is fixed. Any further sign is a mark.
    text: str
    # On PostgreSQL: when the server "started", the table's "file", and Neon's "branch".
    marks: Mapping[str, int] = field(default_factory=dict)
    # The server was a standby when it last started.
    promoted: bool = field(default=False, compare=False)
    # The table was made again from its own rows, as by OPTIMIZE TABLE.
    rebuilt: bool = field(default=False, compare=False)

    def loss_since(self, recorded: "Identity") -> Loss:
        """Roles with different rights see the same server, so only what both saw is compared."""
        before, now = recorded.text, self.text
        shared = self.marks.keys() & recorded.marks.keys()
        changed = {name for name in shared if self.marks[name] != recorded.marks[name]}
        if self.has_timeline and recorded.has_timeline:
            changed.discard("started")
        else:
            before, now = (_TIMELINE.sub(UNKNOWN_SERVER, text) for text in (before, now))
        if "branch" in shared:  # Neon restarts whenever it wakes.
            changed.discard("started")
        if before != now:
            same_server = before.partition(" table ")[0] == now.partition(" table ")[0]
            return Loss.POSSIBLE if self.rebuilt and same_server else Loss.LIKELY
        if "branch" in changed:
            return Loss.LIKELY
        return Loss.POSSIBLE if changed else Loss.NONE

    @property
    def has_timeline(self) -> bool:
        return bool(_TIMELINE.match(self.text))
