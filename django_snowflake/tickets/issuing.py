"""Issuing tickets, from functions and from a model field."""

import threading
import time
from collections.abc import Callable
from functools import cache
from math import inf
from typing import Any

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import request_started
from django.db import models
from django.dispatch import receiver
from django.utils.translation import gettext_lazy as _

from .. import conf, runtime
from ..core.errors import SnowflakeError
from ..core.forks import PerProcess
from ..db.connections import only_in_memory
from ..db.lending import REST_FACTOR, RETRY_TIMEOUT
from ..orm.early import EarlyIdField, LazyId
from ..orm.fields import Get, IdField, Set
from ..workers import memory
from .server import Server
from .stored import fields_by_sequence, highest, highest_under_test
from .supply import Fetcher, Supply

MAX_NAME = 200

_supplies: PerProcess[dict[str, Supply]] = PerProcess(dict)
_fetchers: PerProcess[dict[str, Fetcher]] = PerProcess(dict)
_declared_sequences = cache(fields_by_sequence)
# For each sequence whose tables could not be read, when a request may try again.
_resting_until: PerProcess[dict[str, float]] = PerProcess(dict)
_not_forked = _supplies.flag

_counting = PerProcess(threading.RLock)


def next_ticket(name: str) -> int:
    """Return a number that the sequence `name` has never given before."""
    if _not_forked[0]:
        try:
            counter, limit = _supplies.value[name].blocks[0]
        except (LookupError, TypeError):
            pass
        else:
            if (number := next(counter)) < limit:
                return number
    return take(name, 1)[0]


def next_tickets(name: str, count: int) -> list[int]:
    """Return `count` new numbers of a sequence in ascending order, at most 10,000,000."""
    count = runtime.batch_size(count)
    check_name(name)
    numbers: list[int] = []
    while len(numbers) < count:
        numbers += take(name, count - len(numbers))
    return sorted(numbers)


def check_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f'A sequence has a name such as "orders", not {name!r}.')
    bare = name.strip()
    if not 0 < len(bare) <= MAX_NAME or not bare.isprintable() or bare.startswith("#"):
        raise ValueError(
            f"{name[:50]!r} cannot name a sequence. Give 1 to {MAX_NAME} printable characters, "
            "the first of them not #."
        )
    return bare


def take(name: str, wanted: int, *fields: "IdField[Any, Any]") -> list[int]:
    """Return from one to `wanted` numbers, above those stored in the fields of the sequence."""
    name, supplies = check_name(name), _supplies.get()
    testing = memory.under_test()
    # Before the models are loaded their rows cannot be consulted, so that supply is kept apart.
    key = name if apps.models_ready else f"#{name}"
    if key in supplies and not testing:
        return supplies[key].take(wanted)
    filled = list({str(f): f for f in (*fields_by_sequence()[name], *fields)}.values())
    if testing or only_in_memory():
        above = highest_under_test(filled)  # Each time, since each test loads rows of its own.
        with _counting.get():
            memory.tickets[name] = last = max(memory.tickets[name], above) + wanted
        return list(range(last - wanted + 1, last + 1))
    return supplies.setdefault(key, _new_supply(name, highest(filled))).take(wanted)


def _new_supply(name: str, above: int) -> Supply:
    config, known = conf.get(), _fetchers.get()
    fetchers = [
        known.setdefault(alias, Fetcher(Server(alias, config))) for alias in config.ticket_servers
    ]
    return Supply(name, above, fetchers, config)


@receiver(request_started)
def _prepare_for_request(**kwargs: object) -> None:
    """Have numbers in hand before a transaction begins, which may hold the last connection."""
    if not runtime.is_write_request(**kwargs) or memory.under_test():
        return
    supplies, resting_until = _supplies.get(), _resting_until.get()
    for name, fields in _declared_sequences().items():
        began = time.monotonic()
        if not (name in supplies or began < resting_until.get(name, -inf) or only_in_memory()):
            try:
                supplies.setdefault(name, _new_supply(name, highest(fields)))
            except (SnowflakeError, ImproperlyConfigured):
                # The error is left for a call that needs a ticket. A request may need none, so
                # only one request is ever held up for long.
                took = time.monotonic() - began
                resting_until[name] = began + REST_FACTOR * took if took < RETRY_TIMEOUT else inf
    for supply in list(supplies.values()):
        supply.prepare()


def _drop() -> None:
    fetchers = list(_fetchers.get().values())
    _supplies.get().clear()
    _fetchers.get().clear()
    for fetcher in fetchers:  # At exit, a thread should not be cut off inside a driver.
        fetcher.thread.join(1 / len(fetchers))


runtime.on_restart.append(_drop)


class TicketField(EarlyIdField[Set, Get]):
    """A unique number from the ticket servers, taken when it is first read or saved.

    It has a sequence of its own, "app.model.field", unless `sequence` names one.
    """

    description = _("Ticket number")
    public_path = "django_snowflake.tickets.TicketField"
    non_db_attrs = (*IdField.non_db_attrs, "sequence")

    def __init__(self, *args: Any, sequence: str | None = None, **kwargs: Any) -> None:
        self._named = None if sequence is None else check_name(sequence)
        super().__init__(*args, issue=self._issue, **kwargs)

    def contribute_to_class(
        self, cls: type[models.Model], name: str, private_only: bool = False
    ) -> None:
        self.default = self._issue  # This may be a copy of an abstract model's field.
        super().contribute_to_class(cls, name, private_only)

    @property
    def sequence(self) -> str:
        return self._named or f"{self.model._meta.label_lower}.{self.name}"

    def issue_for(self, instance: models.Model) -> int:
        return self._issue()

    def _issue(self) -> int:
        return take(self.sequence, 1, self)[0]

    def _usual_options(self) -> dict[str, bool]:
        return super()._usual_options() | {"primary_key": False, "unique": True}

    def _quick_default(self) -> Callable[[], LazyId]:
        # The number is taken late, so that an instance that is thrown away wastes none.
        return lambda: LazyId(self._issue)

    def deconstruct(self) -> Any:
        name, path, args, kwargs = super().deconstruct()
        return name, path, args, kwargs | ({"sequence": self._named} if self._named else {})
