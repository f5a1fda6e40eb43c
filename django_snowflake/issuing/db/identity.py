"""Telling one copy of a table from another, since a copy may lack the latest writes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

UNKNOWN_SERVER = "server unknown"
_TIMELINE = re.compile(r"server -?\d+ timeline \w*")


@dataclass(frozen=True, slots=True)
class Identity:
    # Release 1.1 compares this as a whole, so its form is fixed. Any further sign is a mark.
    text: str
    # On PostgreSQL: when the server "started", the table's "file", and Neon's "branch".
    marks: Mapping[str, int] = field(default_factory=dict)
    # The server was a standby when it last started.
    promoted: bool = field(default=False, compare=False)

    def changes_since(self, recorded: "Identity") -> set[str]:
        """Name what differs. If anything does, the table may have lost writes.

        Roles with different rights see the same server, so only what both saw is compared.
        """
        before, now = recorded.text, self.text
        shared = self.marks.keys() & recorded.marks.keys()
        changed = {name for name in shared if self.marks[name] != recorded.marks[name]}
        if self.has_timeline and recorded.has_timeline:
            changed.discard("started")
        else:
            before, now = (_TIMELINE.sub(UNKNOWN_SERVER, text) for text in (before, now))
        if "branch" in shared:  # Neon restarts whenever it wakes.
            changed.discard("started")
        return changed if before == now else changed | {"text"}

    @property
    def has_timeline(self) -> bool:
        return bool(_TIMELINE.match(self.text))
