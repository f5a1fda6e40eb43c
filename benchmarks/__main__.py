"""make bench ARGS="generation orm" runs some of the parts, and without ARGS all of them."""

import argparse
import os
import platform
import secrets
import tempfile
from importlib import import_module
from pathlib import Path

import django
from django.conf import settings

from tests.support.servers import MariaDB, Postgres

PARTS = [
    "generation",
    "decoding",
    "endurance",
    "orm",
    "js53",
    "storage",
    "leases",
    "crowding",
    "backdating",
    "widening",
    "public",
    "middleware",
    "uuid7",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")

    # Rows do not wait for the disk, which would hide the differences. Leases do.
    with (
        Postgres("fsync=on", "synchronous_commit=off") as postgres,
        MariaDB("--innodb-flush-log-at-trx-commit=2") as mariadb,
        tempfile.TemporaryDirectory() as folder,
    ):
        settings.configure(
            INSTALLED_APPS=["django_snowflake", "benchmarks"],
            DATABASES={"default": postgres.new_database(), "mariadb": mariadb.new_database()},
            SNOWFLAKE={"PUBLIC_ID_KEYS": [secrets.token_urlsafe(32)]},
            BENCHMARK_FOLDER=Path(folder),
            BENCHMARK_POSTGRES_PID=postgres.process.pid,
            BENCHMARK_POSTGRES_VERSION=int(postgres.sql("SHOW server_version_num")[0][0]) // 10_000,
        )
        django.setup()
        print(
            f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}, "
            f"Django {django.__version__}, PostgreSQL {postgres.sql('SHOW server_version')[0][0]}, "
            f"MariaDB {mariadb.sql('SELECT VERSION()')[0][0]}"
        )
        for part in parts:
            print(f"\n## {part}\n", flush=True)
            import_module(f"benchmarks.{part}").run()
        import_module("django_snowflake.runtime").release()


if __name__ == "__main__":
    main()
