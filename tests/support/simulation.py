"""A world in which the real generator, lease code and SQL run on fake clocks and a fake network.

Nothing here is concurrent. To pause one party is to run the others' steps inside its own, at a
reading of the clock or on either side of a write.
"""

from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

from django.db import connections
from django.db.backends.sqlite3.base import DatabaseWrapper
from django.db.backends.utils import CursorWrapper

from django_snowflake import Layout, WorkerUnavailable, conf
from django_snowflake.core.clock import Host
from django_snowflake.core.errors import NoSpareConnection, Refused
from django_snowflake.core.generator import Generator, NotYet
from django_snowflake.db.sqlite import SQLiteSession
from django_snowflake.workers import failover, heartbeat, leased_source
from django_snowflake.workers.events import Events
from django_snowflake.workers.failover import ServerIdentity
from django_snowflake.workers.lease import Lease
from django_snowflake.workers.leased_source import LeasedSource
from django_snowflake.workers.pool import Pool
from django_snowflake.workers.table import RESERVED, LeaseTable

TTL_MS = 300
EXPECTED_FAILURES = ("no answer", "All ", "The lease database ")


class Duplicate(AssertionError):
    pass


class RenewedAfterRelease(AssertionError):
    pass


class Link(SQLiteSession):
    """A party's connection. `fault` befalls its next write."""

    def __init__(self, world):
        super().__init__(world.cursor, 1)
        self._plain = SQLiteSession(world.cursor, 1)
        self.world = world
        self.fault = None
        self.meanwhile = None
        self.is_full = False  # Whether the heartbeat's thread is refused a connection.
        self.can_be_lent = False

    @contextmanager
    def session(self):
        if self.is_full:
            raise NoSpareConnection("no answer, since every connection is in use")
        yield self

    @contextmanager
    def lent(self, may_connect, timeout):
        self.world.loans += self.can_be_lent
        yield SimpleNamespace(session=lambda: nullcontext(self)) if self.can_be_lent else None

    def now(self):
        self.world.time += 0.1
        return self.world.database_time

    def identify(self):
        return ServerIdentity(str(self.world.generation))

    def write(self, sql, params=()):
        return self._with_fault(lambda: self._plain.write(self.world.mutate(sql), params))

    def update_number(self, *parts):
        parts = list(map(self.world.mutate, parts))
        return self._with_fault(lambda: self._plain.update_number(*parts))

    def _with_fault(self, write):
        fault, self.fault = self.fault, None
        if fault == "pause before":
            self.meanwhile()
        if fault == "late":
            self.world.in_flight.append(write)
        if fault in ("lost", "late"):
            raise WorkerUnavailable("no answer")
        answer = write()
        self.world.take_snapshot()
        if fault == "pause after":
            self.meanwhile()
        if fault == "unacknowledged":
            raise WorkerUnavailable("no answer")
        return answer


class Heartbeat:
    """Stands in for the thread. It steps when the simulation says so."""

    is_current = False

    def __init__(self, step):
        self._step = step
        self.busy = self.ended = False

    def start(self):
        self.ended = False

    def wake(self):
        pass

    def join(self, timeout=None):
        if not (self.busy or self.ended):
            self.busy = True
            self.ended = self._step() is None
            self.busy = False


class Process:
    def __init__(self, world):
        self.world = world
        self.link = Link(world)
        self.wall_error = self.slept = 0
        self.pause = None  # How many clock readings to go, and what happens then.
        self.heartbeats = []
        self.generator = Generator(self.new_source(0), self.monotonic)

    @property
    def lease(self):
        return self.generator.newest().source.lease

    def new_source(self, after):
        def background(name, step):
            self.heartbeats.append(Heartbeat(step))
            return self.heartbeats[-1]

        host = Host(self.monotonic, lambda: (self.world.time + self.wall_error) / 1000)
        world = self.world
        lease = Lease(world.config, self.link, Events(), after, host, world.random)
        return LeasedSource(lease, thread_class=background)

    def monotonic(self):
        reading = (self.world.time - self.world.start - self.slept) / 1000
        if self.pause:
            readings, meanwhile = self.pause
            self.pause = (readings - 1, meanwhile) if readings else None
            if not readings:
                meanwhile()
        return reading

    def issue(self, count=1):
        with suppress(NotYet):
            ids = self.generator.take(count)
            self.world.record(ids)

    def beat(self, then_issue=0):
        self.issue()  # Only a lease that has been asked for has a heartbeat.
        for each in list(self.heartbeats):
            each.join()
        for _ in range(10 if then_issue else 0):
            self.issue(then_issue)

    def begin_request(self):
        def sleep(seconds):
            self.world.time += 500
            for each in list(self.heartbeats):
                each.join()

        with patch.object(heartbeat, "time", SimpleNamespace(sleep=sleep)):
            self.generator.prepare(may_write=True)

    def issue_in_transaction(self):
        could, self.link.can_be_lent = self.link.can_be_lent, False
        with patch.object(leased_source, "in_transaction", lambda: True):
            self.issue()
        self.link.can_be_lent = could

    def restart(self, release):
        self.generator.switch(self.new_source(0), release=release)


class World:
    def __init__(self, tick_ms, workers, mutate):
        """Of eight workers six are reserved, which leaves one to lease and one to share."""
        self.mutate = mutate
        self._patch = patch.object(failover, "_identify_sqlite", lambda link, _: link.identify())
        self._patch.start()
        self.start = self.time = 1_700_000_000_000.0
        self.database_error = 0
        self.random = Random(0)
        # With so few sequence bits there is no random start, so sharing a tick shows at once.
        layout = Layout(worker_bits=4, sequence_bits=2, tick_ms=tick_ms)
        self.config = replace(
            conf.get(), layout=layout, lease_pool=range(workers), lease_ttl=TTL_MS / 1000
        )
        self.wrapper = DatabaseWrapper(
            connections.settings["default"] | {"NAME": ":memory:"}, "sim"
        )
        self.wrapper.connection = self.wrapper.get_new_connection(
            self.wrapper.get_connection_params()
        )
        self.wrapper.connection.isolation_level = None
        self.cursor = CursorWrapper(self.wrapper.create_cursor(), self.wrapper)
        self.generation, self.snapshots, self.loans = 0, [], 0
        self.reached = {}  # For each token, the end of its latest grant before a failover.
        self.pool = Pool(LeaseTable(Link(self), self.config.lease_table), self.config)
        self.pool.table.require(layout)
        self.pool.create_table()
        for worker_id in range(1, 7) if workers == 8 else ():
            self.pool.reserve(worker_id, "")
        del self.snapshots[:-1]
        self.in_flight = []
        self.issued = set()
        self.furthest_ahead = self.borrowed = 0
        self.revoked = set()
        self.outsiders = {}  # For each reserved worker ID, the time up to which it is used.
        self.violation = None  # Kept for later, since a heartbeat catches whatever is raised.
        self.processes = [Process(self) for _ in range(3)]

    def close(self):
        self._patch.stop()
        self.wrapper.connection.close()

    @property
    def database_time(self):
        return self.time + self.database_error

    def take_snapshot(self):
        self.snapshots.append(self.wrapper.connection.serialize())

    def fail_over(self, writes_lost):
        """Another server takes over, with the table as it was that many writes ago."""
        for row in self.pool.table.rows().values():
            self.reached[row.token] = max(self.reached.get(row.token, 0), row.reserved_until)
        del self.snapshots[max(1, len(self.snapshots) - writes_lost) :]
        self.wrapper.connection.deserialize(self.snapshots[-1])
        self.generation += 1
        self.revoked.clear()

    def record(self, ids):
        for id_ in ids:
            if id_ in self.issued:
                self.violation = Duplicate(self.config.layout.decode(id_))
            self.issued.add(id_)
            issued_for = self.config.layout.decode(id_).created_at.timestamp() * 1000
            self.borrowed += self.config.layout.decode(id_).worker_id == 7
            self.furthest_ahead = max(self.furthest_ahead, issued_for - self.database_time)

    def everybody_issues(self, ticks):
        layout = self.config.layout
        for _ in range(ticks):
            self.time += layout.tick_ms
            for process in self.processes:
                process.issue()
            start = (
                int(self.database_time) - (int(self.database_time) - layout.epoch) % layout.tick_ms
            )
            for worker_id, used_until in self.outsiders.items():
                if start >= used_until:
                    self.record([layout.compose(start, worker_id=worker_id)])
                    self.outsiders[worker_id] = start + layout.tick_ms

    def reserve(self, worker_id):
        if worker_id not in self.outsiders:
            with suppress(Refused):
                self.outsiders[worker_id] = self.pool.reserve(worker_id, "").reserved_until

    def operator_release(self, worker_id):
        # The one step that depends on clocks: the outsider must be less than a TTL ahead.
        if self.outsiders.get(worker_id, 0) < self.database_time + TTL_MS - 1:
            self.outsiders.pop(worker_id, None)
            row = self.pool.release(worker_id)
            # A holder whose renewal a failover has lost writes it back, over a release too.
            is_current = row and row.reserved_until >= self.reached.get(row.token, 0)
            if is_current and row.token != RESERVED:
                self.revoked.add(row.token)

    def check(self):
        if self.violation:
            raise self.violation
        for row in self.pool.table.rows().values():
            if row.token in self.revoked:
                raise RenewedAfterRelease(row)
        for process in self.processes:  # No error of the simulation's own has been swallowed.
            beating = process.generator.newest().source.heartbeat
            for error in (beating.failure and beating.failure.message, beating._lender._error):
                assert not error or error.startswith(EXPECTED_FAILURES), error
