"""The base class of the lease, ticket and shard tables.

They are not models, for the reasons that django_migrations is not: flush and loaddata must leave
them alone, and a data migration may need an ID before any migration of ours could have run.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, Generic, Self, TypeVar

from django import db

from .. import conf
from ..core.errors import WorkerUnavailable
from .connections import Database
from .session import Session

RowT = TypeVar("RowT", bound=tuple[Any, ...])


class Table(Generic[RowT]):
    """A table that is only ever written by compare-and-swap, one row at a time."""

    base_name: ClassVar[str]
    columns: ClassVar[Mapping[str, str]]  # The SQL type of each. The first is the primary key.
    compared: ClassVar[Sequence[str]]  # The columns in which a swap looks for others' writes.
    row_type: Callable[..., RowT]  # A named tuple, in the order of the columns.
    command: ClassVar[str]  # The management command whose `init` creates the table.

    def __init__(self, session: Session, name: str | None = None) -> None:
        self.session, self.alias = session, session.alias
        self.name = name or session.qualified_name(self.base_name)
        self._quoted = session.quote(self.name)
        self._key = next(iter(self.columns))
        session.open_table(self.name)

    @classmethod
    @contextmanager
    def open(cls, database: Database | str) -> Iterator[Self]:
        database = Database(database) if isinstance(database, str) else database
        with database.session(cls.command) as session:
            yield cls(session)

    @classmethod
    def create_sql(cls, session: Session | type[Session], name: str) -> str:
        columns = ",\n".join(f"    {column} {kind}" for column, kind in cls.columns.items())
        table = session.quote(name)
        return f"CREATE TABLE IF NOT EXISTS {table} (\n{columns}\n){session.table_options}"

    @classmethod
    def init_sql(cls, alias: str) -> str:
        """Return the SQL for a database's owner to run. The database need not be reachable."""
        name = f"{conf.get().schema}.{cls.base_name}"
        session_class = Database(alias).session_class
        if session_class.vendor != "postgresql":
            return cls.create_sql(session_class, cls.base_name)
        with suppress(WorkerUnavailable), cls.open(alias) as table:
            name = table.name
        return cls.create_sql(session_class, name)

    def exists(self) -> bool:
        return self.session.has_table(self.name)

    def create(self) -> None:
        """Create the table if it is missing. Looking first spares a role the right to create."""
        if self.exists():
            return
        try:
            self.session.create_table(self.name, self.create_sql(self.session, self.name))
        except db.DatabaseError:
            # On PostgreSQL, IF NOT EXISTS still fails for the loser of a race.
            if not self.exists():
                raise

    def select(self, *keys: str | int) -> dict[Any, RowT]:
        """Read the rows with these primary keys, or all of them. A missing table has none."""
        sql = f"SELECT {', '.join(self.columns)} FROM {self._quoted}"
        if keys:
            sql += f" WHERE {self._key} IN ({', '.join(['%s'] * len(keys))})"
        found = self.session.read_if_exists(sql, keys) or ()
        return {values[0]: self.row_type(*values) for values in found}

    def row(self, key: str | int) -> RowT | None:
        return self.select(key).get(key)

    def swap(self, old: RowT | None, new: RowT) -> bool:
        """Replace `old`, or insert a missing row. Return False if another process was quicker."""
        if old is None:
            placeholders = ", ".join(["%s"] * len(new))
            sql = f"INSERT INTO {self._quoted} ({', '.join(self.columns)}) VALUES ({placeholders})"
            return self.session.write(sql, new)
        before = dict(zip(self.columns, old, strict=True))
        assignments = ", ".join(f"{column} = %s" for column in list(self.columns)[1:])
        checked = (self._key, *self.compared)
        conditions = " AND ".join(f"{column} = %s" for column in checked)
        return self.session.write(
            f"UPDATE {self._quoted} SET {assignments} WHERE {conditions}",
            [*new[1:], *(before[column] for column in checked)],
        )
