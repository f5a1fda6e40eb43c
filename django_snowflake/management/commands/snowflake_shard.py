from django.core.management.base import CommandError
from django.db import Error

from ... import conf
from ...core.errors import SnowflakeError
from ...sharding import inventory, record
from ...sharding.keys import databases, shards_of
from ...sharding.moving import Move
from ..base import ActionCommand, AddAction, printable


class Command(ActionCommand):
    help = "Lists, audits and moves shards."
    list_flags = {"--json": "list as JSON"}

    def add_actions(self, add: AddAction) -> None:
        add("audit")
        move = add("move")
        move.add_argument("shard", metavar="SHARD", type=int)
        move.add_argument("--to", metavar="ALIAS", required=True, help="a key of DATABASES")
        add("init").add_argument("--sql", action="store_true", help="only print the SQL")

    def do_list(self, *, json: bool, **options: object) -> None:
        """Show each database's shards, and the rows of those that have any (the default)."""
        rows: list[dict[str, object]] = []
        for alias in databases():
            try:
                record.require(alias, None)
            except SnowflakeError as error:  # After a move, a shard's rows would seem to be lost.
                self.stderr.write(printable(error))
            counts = inventory.total_rows(alias)
            groups = [(str(shard), counts[shard]) for shard in sorted(counts)]
            if empty := shards_of(alias) - counts.keys():
                groups.append((record.as_text(empty), 0))
            rows += [{"database": alias, "rows": n, "shards": shards} for shards, n in groups]
        if json:
            self.write_json(rows)
        else:
            self.write_table(("DATABASE", "ROWS", "SHARDS"), [list(row.values()) for row in rows])

    def do_audit(self, **options: object) -> None:
        """Look for rows on the wrong database. Fails if there are any."""
        problems = list(inventory.audit())
        for problem in problems:
            self.stdout.write(printable(problem))
        if problems:
            raise CommandError(f"Problems found: {len(problems)}.")
        self.stdout.write("Every row is where it belongs.")

    def do_move(self, *, shard: int, to: str, verbosity: int, **options: object) -> None:
        """Move a shard's rows to another database. If it is interrupted, run it again."""

        def report(text: str) -> None:
            if verbosity:
                self.say(text)

        try:
            Move(shard, to, report).run()
        except Error as error:
            raise CommandError(f"{printable(error)} Fix that, and run the move again.") from error
        report(f'Shard {shard} is in {to}. Map it there in SNOWFLAKE["SHARDS"], and deploy.')

    def do_init(self, *, sql: bool, **options: object) -> None:
        """Record the shards in each database, for a site whose application role may not."""
        if sql:
            for alias in dict.fromkeys((*databases(), conf.get().lease_database)):
                self.stdout.write(f"-- In {alias}:\n{record.ShardTable.init_sql(alias)};")
            return
        for alias in databases():
            record.require(alias, None)
            self.stdout.write(f"{alias} holds the shards {record.as_text(shards_of(alias))}.")
