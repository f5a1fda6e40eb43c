"""The supplies of this process, and the functions that draw from them."""

import threading

from django.apps import apps

from .. import conf, runtime
from ..core.forks import PerProcess
from ..issuing import testruns
from ..issuing.db.connections import only_in_memory
from ..orm.base import IdField
from .server import Server
from .stored import fields_by_sequence, highest, highest_under_test
from .supply import Fetcher, Supply

MAX_NAME = 200

_supplies: PerProcess[dict[str, Supply]] = PerProcess(dict)
_fetchers: PerProcess[dict[str, Fetcher]] = PerProcess(dict)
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
    return draw(name, 1)[0]


def next_tickets(name: str, count: int) -> list[int]:
    """Return `count` new numbers of a sequence in ascending order, at most 10,000,000."""
    count = runtime.batch_size(count)
    check_name(name)
    numbers: list[int] = []
    while len(numbers) < count:
        numbers += draw(name, count - len(numbers))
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


def draw(name: str, wanted: int, *fields: IdField) -> list[int]:
    """From one to `wanted` numbers, above what `fields` and the sequence's other fields hold."""
    name, supplies = check_name(name), _supplies.get()
    testing = testruns.under_test()
    # Before the models are loaded their rows cannot be consulted, so that supply is kept apart.
    key = name if apps.models_ready else f"#{name}"
    if key in supplies and not testing:
        return supplies[key].draw(wanted)
    filled = list({str(f): f for f in (*fields_by_sequence()[name], *fields)}.values())
    if testing or only_in_memory():
        above = highest_under_test(filled)  # Each time, since each test loads rows of its own.
        with _counting.get():
            testruns.tickets[name] = last = max(testruns.tickets[name], above) + wanted
        return list(range(last - wanted + 1, last + 1))
    config, known = conf.get(), _fetchers.get()
    fetchers = [
        known.setdefault(alias, Fetcher(Server(alias, config))) for alias in config.ticket_servers
    ]
    return supplies.setdefault(key, Supply(name, highest(filled), fetchers, config)).draw(wanted)


def _drop() -> None:
    fetchers = list(_fetchers.get().values())
    _supplies.get().clear()
    _fetchers.get().clear()
    for fetcher in fetchers:  # At exit, a thread should not be cut off inside a driver.
        fetcher.thread.join(1 / len(fetchers))


runtime.on_restart.append(_drop)
