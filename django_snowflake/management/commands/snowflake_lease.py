from typing import Any

from django.core.management.base import CommandError

from ... import conf
from ...db.connections import Database
from ...workers.pool import crowding, holders, open_pool, wait_until
from ...workers.table import RESERVED, LeaseTable, row_name, shard_row
from ..base import ActionCommand, AddAction, printable


class Command(ActionCommand):
    help = "Lists and manages the leases on worker IDs."
    list_flags = {"--json": "list as JSON", "--all": "list free ones too"}

    def add_actions(self, add: AddAction) -> None:
        reserve = add("reserve")
        reserve.add_argument("ids", metavar="ID", type=int, nargs="*", help="default: any free one")
        reserve.add_argument("--note", default="", help="who will use them")
        release = add("release")
        release.add_argument("ids", metavar="ID", type=int, nargs="+")
        release.add_argument("--shard", action="store_true", help="the IDs are shards' numbers")
        release.add_argument(
            "--force", action="store_true", help="even from an SQL function, once that is gone"
        )
        add("init").add_argument("--sql", action="store_true", help="only print the SQL")

    def do_list(self, **options: Any) -> None:
        """Show the worker IDs that are in use (the default)."""
        with open_pool() as pool:
            pool.table.header()  # Refuses a format that this release does not know.
            now, rows = pool.now(), pool.table.rows()
        leases = [h for h in holders(rows.values(), now) if options["all"] or h.state != "free"]
        if options["json"]:
            self.write_json([lease._asdict() for lease in leases])
        elif leases:
            headings = ("WORKER", "STATE", "HOST", "PID", "LAST HEARTBEAT", "EXPIRES", "NOTE")
            self.write_table(headings, leases)
        else:
            self.stdout.write("No worker ID is in use.")
        if message := crowding(pool.config, rows, now):
            self.stderr.write(message, self.style.WARNING)

    def do_reserve(self, *, ids: list[int], note: str, **options: object) -> None:
        """Take worker IDs out of the pool, for fixed hosts or other services, and print them."""
        with open_pool() as pool:
            pool.check_reservable(ids, note)
            rows = [pool.reserve(worker_id, note) for worker_id in dict.fromkeys(ids) or [None]]
            safe_at = max(row.reserved_until for row in rows)
            wait = (safe_at - pool.now()) / 1000
        if wait > 1:
            self.stderr.write(f"Waiting {wait:.0f} s for the last holder's lease to end.", str)
        wait_until(safe_at)
        for row in rows:
            self.stdout.write(str(row.worker_id))

    def do_release(self, *, ids: list[int], shard: bool, force: bool, **options: object) -> None:
        """End reservations, or make live holders lease other worker IDs."""
        with open_pool() as pool:
            pool.table.header()
            for number in ids:
                if not shard:
                    pool.check_worker_id(number)
                elif not 0 <= number < 2**62:
                    raise CommandError(f"There is no shard {number}.")
            row_ids = dict.fromkeys(map(shard_row, ids) if shard else ids)
            for row in map(pool.table.row, row_ids):
                if row and row.belongs_to_sql_function and not force:
                    raise CommandError(
                        f"{row_name(row.worker_id)} belongs to the {printable(row.note)}. Reverse "
                        "the migration that made it or, if the function is gone, add --force."
                    )
            for row_id in row_ids:
                old = pool.release(row_id)
                if old is None:
                    outcome = "was not held"
                elif old.token == RESERVED:
                    ttl = conf.get().lease_ttl
                    outcome = f"is no longer reserved, and rejoins the pool in {ttl:g} s"
                else:
                    outcome = "is released, and rejoins the pool when its lease ends"
                self.stdout.write(f"{row_name(row_id)} {outcome}.")

    def do_init(self, *, sql: bool, **options: object) -> None:
        """Create the lease table, for a site whose application role may not."""
        config = conf.get()
        if sql:
            session_class = Database(config.lease_database).session_class
            self.stdout.write(f"{LeaseTable.create_sql(session_class, config.lease_table)};")
            return
        with open_pool() as pool:
            pool.create_table()
        self.stdout.write(f"The lease table {config.lease_table} is ready.")
