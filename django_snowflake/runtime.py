"""The one generator of this process, and the choice of its source."""

import atexit
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver

from . import conf
from .core.errors import SnowflakeError
from .core.forks import PerProcess
from .core.generator import Block, Generator, Mode, NotYet, Source, fast_path, retry_until_ready
from .core.layout import DecodedId, Layout, as_layout
from .core.text import as_integer
from .db.connections import Database, only_in_memory
from .workers import memory
from .workers.events import Events
from .workers.lease import Lease
from .workers.leased_source import LeasedSource
from .workers.memory import PrivateSource, RepeatableSource, TestSource, UsedTicks, under_test

T = TypeVar("T")

MAX_BATCH = 10_000_000

on_restart: list[Callable[[], None]] = []  # Tickets drop their blocks here.
has_issuing_field = False  # If no model has one, a request is no sign that IDs will be needed.
_first_pid = os.getpid()


class Process(Generator):
    __slots__ = ("events", "testing", "used_ticks")

    def __init__(self) -> None:
        self.events = Events()
        self.used_ticks: defaultdict[Layout, UsedTicks] = defaultdict(UsedTicks)
        self.testing = False
        super().__init__(UnchosenSource(self))

    def restart(self, *, release: bool) -> None:
        self.switch(UnchosenSource(self), release=release)
        for drop in on_restart:
            drop()

    def choose_source(self, after: int) -> Source:
        config = conf.get()
        layout, pool = config.layout, config.lease_pool
        if not layout.worker_bits:
            raise ImproperlyConfigured(
                'SNOWFLAKE["LAYOUT"] has no worker bits, so two processes would issue the same '
                'IDs. Choose a layout that has some, such as "twitter".'
            )
        if self.testing and memory.repeating is not None:
            return RepeatableSource(layout, memory.repeating)
        if self.testing:
            return TestSource(layout, _test_worker_id(config), self.used_ticks[layout])
        if config.worker_id is not None:
            from .workers.fixed_source import FixedSource

            return FixedSource(layout, config.worker_id, config.state_file, config.lease_timeout)
        database = Database(config.lease_database)
        if database.in_memory and only_in_memory():
            return PrivateSource(layout, pool[os.getpid() % len(pool)])
        _call_when_child_exits(release)
        return LeasedSource(Lease(config, database, self.events, after), on_idle=self._go_idle)

    def _go_idle(self) -> None:
        self.events.last_error = None
        self.switch(UnchosenSource(self), release=True)


def _test_worker_id(config: conf.Config) -> int:
    """Choose a worker ID that real processes do not use, since a test may start some."""
    taken = config.lease_pool if config.worker_id is None else [config.worker_id]
    spare = [n for n in range(config.bits.size["worker"]) if n not in taken]
    if len(spare) == 1 and os.getpid() != _first_pid:  # The test that forked this has that one.
        spare = list(config.lease_pool)
    return spare[os.getpid() % len(spare)]


class UnchosenSource(Source):
    """The source until an ID is wanted, so that nothing is read or started before then."""

    mode = "idle"

    def __init__(self, process: Process) -> None:
        self._process = process

    def next_block(self, last: Block, wanted: int) -> Block:
        return Block.empty(self._process.choose_source(last.until), last.until)

    def prepare(self, last: Block, *, may_write: bool) -> Block | None:
        return self.next_block(last, 1) if may_write and has_issuing_field else None

    def is_ready(self) -> bool:
        return self._process.testing


_process = PerProcess(Process)


def _current() -> Process:
    process = _process.get()
    if process.testing is not (testing := under_test()):
        process.testing = testing
        process.restart(release=False)
    return process


def _take(wanted: int) -> list[int]:
    try:
        return _current().take(wanted)
    except NotYet:
        pass  # The traceback holds a block, and so all later ones. Drop it before waiting.
    return retry_until_ready(lambda: _current().take(wanted))


def _wait_for_id() -> int:
    """Do _take(1) in fewer calls. Each tick runs this once, when the caches are cold."""
    if _process.flag[0] and (process := _process.value).testing is under_test():
        try:
            return process.take(1)[0]
        except NotYet:
            pass
    return _take(1)[0]


next_id = fast_path(_process, _wait_for_id)
next_id.__doc__ = "Return a new ID. Only the first call of a process waits, for its lease."
next_id.__module__, next_id.__qualname__ = "django_snowflake", "next_id"  # For migrations.


def next_id_or(stand_in: Callable[[], T]) -> Callable[[], int | T]:
    """Build a next_id() that returns a stand-in where it would start a lease or open a file."""

    def otherwise() -> int | T:
        return _wait_for_id() if _current().newest().source.is_ready() else stand_in()

    return fast_path(_process, otherwise)


def prepare(*, may_write: bool = True) -> None:
    """Get a lease ready before a transaction begins, which may hold the last free connection."""
    # An error is left for the call that needs an ID, if there is one.
    with suppress(SnowflakeError, ImproperlyConfigured):
        _current().prepare(may_write=may_write)


def is_write_request(environ: Any = None, scope: Any = None, **kwargs: object) -> bool:
    """Read the arguments of request_started, as WSGI or ASGI gives them."""
    method = environ.get("REQUEST_METHOD") if environ else (scope or {}).get("method")
    return method not in (None, "GET", "HEAD", "OPTIONS", "TRACE")


def prepare_for_request(**kwargs: object) -> None:
    # This signal comes before ATOMIC_REQUESTS, and under ASGI it comes off the event loop.
    prepare(may_write=is_write_request(**kwargs))


def batch_size(count: object) -> int:
    size = as_integer(count)
    if size is None:
        raise TypeError(f"The count must be an integer, not {type(count).__name__}.")
    if not 0 <= size <= MAX_BATCH:
        raise ValueError(f"The count must be from 0 to {MAX_BATCH:,}. For more, ask again.")
    return size


def next_ids(count: int) -> list[int]:
    """Return `count` new IDs in ascending order, at most 10,000,000."""
    count = batch_size(count)
    ids = _take(count) if count else []
    stepped_back = False
    while len(ids) < count:
        more = _take(count - len(ids))
        stepped_back |= more[0] < ids[-1]
        ids += more
    return sorted(ids) if stepped_back else ids


def decode(value: int | str, layout: Layout | str | None = None) -> DecodedId:
    """Split an ID into its parts, by the project's layout unless another is given."""
    return (conf.layout() if layout is None else as_layout(layout)).decode(value)


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """How this process issues IDs. The counters run from its start."""

    mode: Mode
    worker_id: int | None
    seconds_left: float | None
    clock_offset_ms: float | None
    leases_acquired: int
    leases_renewed: int
    leases_lost: int
    failures: int
    clock_corrections: int
    last_error: str | None
    ready: bool  # False while it cannot issue an ID.


def status() -> Status:
    """Describe this process's generator. It makes no query and starts nothing."""
    process = _process.get()
    source, events = process.newest().source, process.events
    return Status(
        mode=source.mode,
        worker_id=source.worker_id,
        seconds_left=source.seconds_left(),
        clock_offset_ms=events.clock_offset_ms,
        leases_acquired=events.counts["acquired"],
        leases_renewed=events.counts["renewed"],
        leases_lost=events.counts["lost"],
        failures=events.counts["failed"],
        clock_corrections=events.counts["corrected"],
        last_error=events.last_error,
        ready=not source.is_failing(),
    )


def reset() -> None:
    """Drop every block, and leave the lease to expire. Call it after a snapshot restore."""
    _process.get().restart(release=False)


@atexit.register  # At import, so that it runs after the handlers that a project adds.
def release() -> None:
    """Give the lease back. A later ID takes a new one."""
    _process.get().restart(release=True)


@receiver(setting_changed)
def _settings_changed(*, setting: str, **kwargs: object) -> None:
    if setting in ("SNOWFLAKE", "DATABASES"):
        conf.read.cache_clear()
        conf.get.cache_clear()
        release()


def _call_when_child_exits(function: Callable[[], None]) -> None:
    """Cover the pool workers that leave through os._exit(), which skips atexit."""
    if util := sys.modules.get("multiprocessing.util"):
        util.Finalize(None, function, exitpriority=-100)
    if celery := sys.modules.get("celery.signals"):
        celery.worker_process_shutdown.connect(
            lambda **kwargs: function(), weak=False, dispatch_uid="django_snowflake"
        )
