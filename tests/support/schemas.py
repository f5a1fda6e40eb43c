"""A PostgreSQL database's schema and rows, in a form that can be compared."""

import re
import subprocess

from .servers import program


def dump(database):
    """The statements of pg_dump, without the order of columns and of statements."""
    url = "postgres://{USER}:{PASSWORD}@{HOST}:{PORT}/{NAME}".format(**database)
    command = [program("pg_dump"), "--schema-only", "-T", "django_snowflake_*", url]
    text = re.sub(r"(?m)^(--|\\).*\n", "", subprocess.check_output(command, text=True))
    statements = (part.strip().splitlines() for part in text.split(";\n"))
    return sorted(
        "\n".join(lines[:1] + sorted(n.rstrip(",") for n in lines[1:])) for lines in statements
    )


def rows(server, database):
    name = database["NAME"]
    tables = server.sql(
        "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = 'public' "
        "AND tablename !~ '^django_(snowflake|migrations)'",
        name,
    )
    return {
        table: server.sql(f"SELECT to_jsonb(t)::text FROM {table} t ORDER BY 1", name)
        for (table,) in tables
    }
