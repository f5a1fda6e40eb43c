"""Generated schemas end as Django's own migration leaves them, or are refused untouched."""

import re

import pytest
from django.apps import apps

from tests.conftest import on
from tests.support import schemas
from tests.support.blog import BIG_AUTO_FIELD
from tests.support.remote import app

pytestmark = on("postgresql")


def fill():
    made = {model: [model.objects.create() for _ in range(5)] for model in app.MODELS}
    for model, rows in made.items():
        for index, row in enumerate(rows[1:]):
            for field in model._meta.local_fields:
                if field.is_relation and not field.primary_key:
                    setattr(row, field.name, made[field.related_model][index])
            row.save()
            for field in model._meta.local_many_to_many:
                getattr(row, field.name).add(made[field.related_model][index])


def make_serial(sql):
    """As Django made its keys before 4.1."""
    identities = "SELECT attrelid::regclass::text FROM pg_attribute WHERE attidentity <> ''"
    for number, (table,) in enumerate(sql(identities)):
        sql(
            f"ALTER TABLE {table} ALTER id DROP IDENTITY; "
            f"CREATE SEQUENCE counter{number} AS int START 100 OWNED BY {table}.id; "
            f"ALTER TABLE {table} ALTER id SET DEFAULT nextval('counter{number}')"
        )


def widen_link_keys(sql, tables):
    for table in tables:
        (sequence,) = sql(f"SELECT pg_get_serial_sequence('\"{table}\"', 'id')")[0]
        sql(f'ALTER TABLE "{table}" ALTER id TYPE bigint; ALTER SEQUENCE {sequence} AS bigint')


def comparable(statements):
    """Django gives each foreign key a new name, where we keep the old one."""
    unnamed = (re.sub(r'CONSTRAINT (".*?"|\S+) FOREIGN KEY', "FOREIGN KEY", s) for s in statements)
    return sorted(unnamed)


@pytest.mark.parametrize("seed", range(16))
def test_a_generated_schema(site, postgresql, seed):
    ours = site.database
    site.settings(SEED=seed, DEFAULT_AUTO_FIELD="django.db.models.AutoField")
    site.models("generated")
    site.manage("makemigrations", "app")
    site.manage("migrate")
    if seed % 2:
        make_serial(lambda statement: postgresql.sql(statement, ours["NAME"]))
    process = site.process()
    process(fill)
    links = process(
        lambda: [m._meta.db_table for m in apps.get_models(True) if m._meta.auto_created]
    )
    process.finish()
    theirs = ours | {"NAME": f"{ours['NAME']}_twin"}
    postgresql.sql(f"CREATE DATABASE {theirs['NAME']} TEMPLATE {ours['NAME']}")
    before = schemas.dump(ours), schemas.rows(postgresql, ours)
    site.settings(DEFAULT_AUTO_FIELD=BIG_AUTO_FIELD)
    site.manage("makemigrations", "app")

    done = site.try_manage("snowflake", "widen", "--noinput")
    assert schemas.rows(postgresql, ours) == before[1]
    if "_deferred" in "".join(before[0]):
        assert ("cannot rebuild" in done.stdout, schemas.dump(ours)) == (True, before[0])
        return
    assert done.returncode == 0, done.stdout + done.stderr
    assert "No migrations to apply" in site.manage("migrate")
    site.use(theirs)
    site.manage("migrate")
    widen_link_keys(lambda statement: postgresql.sql(statement, theirs["NAME"]), links)
    assert comparable(schemas.dump(ours)) == comparable(schemas.dump(theirs))
    counters = "SELECT sequencename, last_value FROM pg_sequences ORDER BY 1"
    assert postgresql.sql(counters, ours["NAME"]) == postgresql.sql(counters, theirs["NAME"])
    postgresql.drop_database(theirs["NAME"])
