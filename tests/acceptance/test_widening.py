"""`snowflake widen` beside writers and triggers, killed, cancelled and refused."""

import os
import re
import signal
import time
from itertools import chain

import pytest
from django.core.management import call_command
from django.db import connection, migrations, models, transaction

from tests.conftest import on
from tests.support import hosted, schemas
from tests.support.blog import BIG_AUTO_FIELD, INTACT, change, fill, relations
from tests.support.process import RemoteError, together
from tests.support.remote import app, kept
from tests.support.row_writers import await_more_rows, start_writing, stop_writing
from tests.support.servers import Postgres, wait_for
from tests.support.site import Site

WIDEN = ("snowflake", "widen", "--noinput", "--allow-trigger", "audit")
NARROW = """
    SELECT table_name || '.' || column_name FROM information_schema.columns
    WHERE table_name ~ '^app_' AND data_type = 'integer' AND column_name <> 'content_type_id'
"""
AUDIT = """
    CREATE TABLE audit (operation text, id bigint, application text);
    CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO audit VALUES (TG_OP, NEW.id, current_setting('application_name'));
        RETURN NULL;
    END $$;
    CREATE TRIGGER audit AFTER INSERT OR UPDATE ON app_post FOR EACH ROW EXECUTE FUNCTION audit()
"""
# The command is killed just after the first statement that has each of these.
STEPS = [
    "CREATE TRIGGER",
    "ctid >= '(16,0)'",
    "VALIDATE CONSTRAINT",
    "CREATE UNIQUE INDEX",
    "CREATE INDEX CONCURRENTLY",
    "FOREIGN KEY (snowflake",
    "ANALYZE",
    "AS bigint",
    "RENAME CONSTRAINT",
    'INSERT INTO "django_migrations"',
]


@pytest.fixture
def vendor():
    return "postgresql"


def set_up(site, server):
    """A project on 32-bit keys, with rows. Returns a function that runs SQL there."""
    site.settings(DEFAULT_AUTO_FIELD="django.db.models.AutoField")
    change(site, early=False)
    site.manage("migrate")
    site.process()(fill)
    return lambda statement: server.sql(statement, site.database["NAME"])


def adopt(site):
    site.settings(DEFAULT_AUTO_FIELD=BIG_AUTO_FIELD)
    site.manage("makemigrations", "app", "--name", "wider")


@pytest.fixture
def sql(site, postgresql):
    run = set_up(site, postgresql)
    adopt(site)
    return run


def widen_with(pattern, then, *args):
    """Run the command, and call `then` after the first statement that has the pattern."""

    def watch(execute, statement, *rest):
        result = execute(statement, *rest)
        if pattern in statement and not vars(kept).setdefault("seen", []):
            kept.seen.append(statement)
            then()
        return result

    with connection.execute_wrapper(watch):
        call_command(*WIDEN, *args)


def kill_after(site, pattern):
    process = site.process()
    process.send(widen_with, pattern, lambda: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(AssertionError, match="the process ended"):
        process.receive()
    assert process.popen.wait(30) == -signal.SIGKILL, process.log


def write():
    time.sleep(0.02)  # Four writers at full speed would leave the command no processor.
    with transaction.atomic():
        poll = app.Poll.objects.create(title="live", parent_id=1)
        poll.tags.add(tag := app.Tag.objects.create())
        app.Vote.objects.create(poll=poll, post_number=tag.id).delete()
        app.Post.objects.filter(pk=3 + poll.id % 9000).update(parent=poll)
    return poll.id


@pytest.mark.parametrize("serial", [False, True])
def test_under_four_writers_and_an_audit_trigger_killed_at_each_step(site, postgresql, serial):
    sql = set_up(site, postgresql)
    sql("INSERT INTO app_post (title, parent_id) SELECT 'old', 1 FROM generate_series(1, 9000)")
    if serial:
        sql(
            "ALTER TABLE app_post ALTER id DROP IDENTITY; "
            "CREATE SEQUENCE app_post_id_seq AS int START 9003 OWNED BY app_post.id; "
            "ALTER TABLE app_post ALTER id SET DEFAULT nextval('app_post_id_seq')"
        )
    sql(AUDIT)
    writers = [site.process(PGAPPNAME="old code") for _ in range(4)]
    together(writers, start_writing, write)
    await_more_rows(writers)
    adopt(site)
    for step in STEPS:
        kill_after(site, step)
        await_more_rows(writers)
    site.manage(*WIDEN)
    await_more_rows(writers)

    ids = sorted(chain(*together(writers, stop_writing)))
    assert ids == list(range(9003, 9003 + len(ids)))  # The counter neither skipped nor repeated.
    linked = (
        "SELECT id FROM app_post WHERE title = 'live' AND id IN (SELECT post_id FROM app_post_tags)"
    )
    assert sorted(id_ for (id_,) in sql(linked)) == ids
    assert sql("SELECT application, count(*) FROM audit GROUP BY 1") == [("old code", 2 * len(ids))]
    assert sql(NARROW) == []
    assert "snowflake_widen" not in "".join(schemas.dump(site.database))
    assert "No migrations to apply" in site.manage("migrate")
    site.adopt()  # The second deploy.
    assert "No changes detected" in site.manage("makemigrations")
    assert site.process()(lambda: app.Poll.objects.create(parent_id=1).id) > 10**18


def test_a_rerun_records_the_migration_of_a_run_that_ended_after_the_swap(site, sql):
    kill_after(site, 'INSERT INTO "django_migrations"')
    sql("DELETE FROM django_migrations WHERE name = '0002_wider'")
    assert sql(NARROW) == []
    assert "app.0002_wider is recorded as applied" in site.manage(*WIDEN)
    assert "No migrations to apply" in site.manage("migrate")


def test_the_plan_a_no_and_a_cancel_change_nothing(site, sql, postgresql):
    before = schemas.dump(site.database), schemas.rows(postgresql, site.database)
    plan = site.manage("snowflake", "widen", "--plan")
    assert re.search(r"app_post +id, parent_id +2 +[\d.]+ KB", plan)
    assert re.search(r"app_post_tags +id, post_id, tag_id +1 ", plan)
    assert "more on disk" in plan
    assert "Nothing was changed" in site.try_manage("snowflake", "widen", stdin="no\n").stderr
    for step in ("CREATE UNIQUE INDEX", "ANALYZE"):
        kill_after(site, step)
        assert "Taken back" in site.manage("snowflake", "widen", "--cancel")
        assert (schemas.dump(site.database), schemas.rows(postgresql, site.database)) == before
    assert "app.0002_wider is recorded" in site.manage("snowflake", "widen", stdin=" Yes\r\n")
    assert "nothing to take back" in site.manage("snowflake", "widen", "--cancel")
    assert site.process()(relations) == INTACT


def test_a_server_that_crashes_in_the_middle_of_an_index(tmp_path):
    with Postgres() as server, Site(tmp_path, server.new_database()) as site:
        sql = set_up(site, server)
        adopt(site)
        process = site.process()
        reader = server.connect(site.database["NAME"])
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")  # An index waits for it.
        process.send(call_command, *WIDEN)
        wait_for(lambda: sql("SELECT 1 FROM pg_index WHERE indisready AND NOT indisvalid"))
        assert "Another run is widening" in site.refusal(*WIDEN)
        assert "Another run is widening" in site.refusal("snowflake", "widen", "--cancel")
        server.crash()
        reader.close()
        with pytest.raises(RemoteError, match="run the command again"):
            process.receive()
        server.start()
        site.manage(*WIDEN)
        assert (sql(NARROW), sql("SELECT 1 FROM pg_index WHERE NOT indisvalid")) == ([], [])


def test_grants_comments_defaults_and_the_rest_are_kept(site, sql):
    role = site.database["NAME"]
    sql(f"""
        CREATE ROLE {role}; GRANT SELECT (id), UPDATE (parent_id) ON app_post TO {role};
        GRANT USAGE ON app_post_id_seq TO {role} WITH GRANT OPTION;
        COMMENT ON COLUMN app_post.id IS 'it''s 100%'; COMMENT ON INDEX app_post_pkey IS 'index';
        COMMENT ON CONSTRAINT app_post_pkey ON app_post IS 'key';
        COMMENT ON SEQUENCE app_post_id_seq IS 'counter';
        ALTER TABLE app_post ALTER parent_id SET DEFAULT 1, ALTER parent_id SET STATISTICS 500,
            ALTER parent_id SET (n_distinct = 7), CLUSTER ON app_post_pkey,
            REPLICA IDENTITY USING INDEX app_post_pkey,
            ALTER id SET GENERATED ALWAYS SET INCREMENT 5 SET CACHE 2;
        CREATE INDEX "50% ""odd"" one" ON app_post ((id + 7)) WITH (fillfactor = 70);
        CREATE SCHEMA other;
        CREATE TABLE other.own (id serial PRIMARY KEY, post int, wide bigint REFERENCES app_post);
        INSERT INTO other.own (post) VALUES (99);
        ALTER TABLE other.own ADD CONSTRAINT lax FOREIGN KEY (post) REFERENCES app_post
            ON DELETE SET NULL NOT VALID;
        COMMENT ON CONSTRAINT lax ON other.own IS 'lax'
    """)

    def without_widths():
        statements = schemas.dump(site.database)
        return sorted(re.sub(r"bigint|integer|\n    AS \w+", "", each) for each in statements)

    before = without_widths()
    site.manage(*WIDEN)
    assert without_widths() == before
    assert sql("SELECT pg_typeof(id)::text, pg_typeof(post)::text FROM other.own") == [
        ("integer", "bigint")
    ]


TRIGGER = "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {} RETURN NEW; END'; "
OBSTACLES = [
    (
        "CREATE TABLE t (n int GENERATED ALWAYS AS (1) STORED REFERENCES app_tag)",
        "t.n is generated",
    ),
    ("CREATE TABLE t (n int REFERENCES app_tag ON DELETE SET NULL (n))", "cannot rebuild"),
    (
        "CREATE INDEX i ON app_tag (id); "
        "UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'i'::regclass",
        "index i is invalid",
    ),
    ("CREATE TABLE t (r app_post[])", "column r of table t holds whole rows of app_post"),
    ("CREATE SEQUENCE s OWNED BY app_tag.id", "owns the counters app_tag_id_seq and s"),
    (
        "CREATE UNIQUE INDEX i ON app_post (title) INCLUDE (id); "
        "CREATE TABLE t (title varchar REFERENCES app_post (title))",
        "rests on the index i",
    ),
    (
        TRIGGER.format("INSERT INTO log SELECT n.* FROM n;") + "CREATE TRIGGER t AFTER INSERT "
        "ON app_tag REFERENCING NEW TABLE n EXECUTE FUNCTION f()",
        "--allow-trigger t.",
    ),
    ("CREATE VIEW v AS SELECT id FROM app_post", "view v uses app_post.id. Drop it"),
    ("CREATE POLICY p ON app_post USING (id > 0)", "policy p on table app_post uses"),
    ("CREATE PUBLICATION p FOR TABLE app_tag", "app_tag is in the publication p"),
    (
        "INSERT INTO pg_seclabel VALUES ('app_tag'::regclass, 'pg_class'::regclass, 1, 'a', 'x')",
        "has a security label",
    ),
    ("CREATE STATISTICS s ON id, title FROM app_post", "statistics object s uses"),
    (
        "ALTER TABLE app_tag ADD n int GENERATED ALWAYS AS (id + 1) STORED",
        "column n of table app_tag",
    ),
    ("CREATE TABLE t (n int DEFAULT nextval('app_tag_id_seq'))", "uses the counter app_tag_id_seq"),
    ("CREATE TABLE t (n int REFERENCES app_tag) PARTITION BY RANGE (n)", "t is partitioned"),
    ("CREATE TABLE t () INHERITS (app_tag)", "app_tag is partitioned, inherited"),
    (
        "ALTER TABLE app_tag ADD CONSTRAINT x EXCLUDE (id WITH =)",
        "constraint x of app_tag has a form",
    ),
    ("ALTER TABLE app_post ADD CONSTRAINT c CHECK (title = '') NOT VALID", "c of app_post is NOT"),
    ("CREATE INDEX i ON app_tag (chr(id))", "i of app_tag cannot be built on 64-bit columns"),
    ("CREATE INDEX i ON app_tag ((id + 1)); ALTER INDEX i ALTER 1 SET STATISTICS 9", "index i is"),
    (
        TRIGGER.format("")
        + "CREATE TRIGGER é BEFORE INSERT ON app_tag FOR EACH ROW EXECUTE FUNCTION f()",
        "would fire after ours",
    ),
    (
        TRIGGER.format("INSERT INTO log SELECT * FROM app_tag WHERE id = NEW.id;")
        + "CREATE TRIGGER t AFTER INSERT ON app_tag FOR EACH ROW EXECUTE FUNCTION f()",
        "must not use SELECT *",
    ),
    (
        TRIGGER.format("INSERT INTO log SELECT * FROM app_tag;") + "CREATE TABLE other (); "
        "CREATE TRIGGER t AFTER INSERT ON other EXECUTE FUNCTION f()",
        "The trigger t of other",
    ),
    ("CREATE FUNCTION g() RETURNS SETOF app_tag LANGUAGE sql AS 'SELECT 1'", "returns rows of"),
    (
        "CREATE SEQUENCE s AS int; ALTER TABLE app_post ALTER parent_id SET DEFAULT nextval('s')",
        "which it does not own",
    ),
    ("CREATE TABLE t (n int2 REFERENCES app_tag); CREATE INDEX ON t ((n % 4))", "casts a column"),
    ("ALTER TABLE app_tag ADD UNIQUE (id) DEFERRABLE", "cannot rebuild"),
    (f"{AUDIT}; ALTER TABLE app_post ENABLE ALWAYS TRIGGER audit", "is set to ALWAYS"),
    (
        "CREATE TABLE pg_catalog.pg_dist_partition AS SELECT 'app_tag'::regclass logicalrelid",
        "Citus",
    ),
]


def test_what_cannot_be_rebuilt_is_refused_before_anything_changes(site, sql, postgresql):
    name = site.database["NAME"]
    for number, (statement, refusal) in enumerate(OBSTACLES):
        if "SET NULL (n)" in statement and postgresql.version < 15:
            continue
        postgresql.sql(
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        postgresql.sql(f"CREATE DATABASE {name}_{number} TEMPLATE {name}")
        site.use(copy := site.database | {"NAME": f"{name}_{number}"})
        postgresql.sql(f"SET allow_system_table_mods = on; {statement}", copy["NAME"])
        before = schemas.dump(copy)
        assert refusal in site.refusal(*WIDEN)
        assert schemas.dump(copy) == before
        postgresql.drop_database(copy["NAME"])


def test_a_role_that_is_no_superuser(site, sql, postgresql):
    role = site.database["NAME"]
    sql(AUDIT)
    site.use(hosted.limited_role(postgresql, site.database))
    output = site.refusal(*WIDEN)
    assert "does not own app_post" in output
    assert "calls audit(), which this role has to own" in output
    for (table,) in sql("SELECT tablename FROM pg_tables WHERE tablename ~ '^app_'"):
        sql(f"ALTER TABLE {table} OWNER TO {role}")
    sql(f"ALTER FUNCTION audit OWNER TO {role}")
    sql("ALTER TABLE app_tag ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    assert "Policies hide rows of app_tag" in site.refusal(*WIDEN)
    sql("ALTER TABLE app_tag NO FORCE ROW LEVEL SECURITY")
    if postgresql.version < 15:
        assert "only a superuser may" in site.refusal(*WIDEN)
        return
    assert "GRANT SET ON PARAMETER" in site.refusal(*WIDEN)
    sql(f"GRANT SET ON PARAMETER session_replication_role TO {role}")
    owner = site.setting("DATABASES")["default"]
    site.use(site.database)
    kill_after(site, "ANALYZE")  # The owner finishes what a superuser began.
    site.use(owner)
    site.manage(*WIDEN)
    assert (sql(NARROW), sql("TABLE audit")) == ([], [])
    assert "snowflake_widen" not in "".join(schemas.dump(site.database))


def test_an_owner_who_sees_little_else_of_the_server(site, sql, postgresql):
    role = site.database["NAME"]
    site.use(hosted.limited_role(postgresql, site.database, "pg_stat_activity, pg_database"))
    for (table,) in sql("SELECT tablename FROM pg_tables WHERE tablename ~ '^app_'"):
        sql(f"ALTER TABLE {table} OWNER TO {role}")
    sql("CREATE SCHEMA host; CREATE TABLE host.own (); CREATE PUBLICATION p FOR TABLE host.own")
    process = site.process()
    with postgresql.connect(role) as holder, holder.transaction():
        holder.execute("SELECT FROM app_tag")
        process.send(call_command, *WIDEN)
        wait_for(lambda: "one of app_tag is locked" in process.log)
    process.receive()
    assert sql(NARROW) == []


def test_a_session_that_has_run_a_function_goes_on(site, sql, postgresql):
    sql(
        "CREATE FUNCTION top() RETURNS bigint LANGUAGE plpgsql AS 'DECLARE r record; BEGIN "
        "SELECT * INTO r FROM app_post ORDER BY id DESC; RETURN r.id + 0; END'"
    )
    with postgresql.connect(site.database["NAME"]) as session:
        assert session.execute("SELECT top()").fetchone() == (2,)
        site.manage(*WIDEN)
        assert session.execute("SELECT top()").fetchone() == (2,)


def test_nothing_is_swapped_if_a_row_was_missed_or_the_schema_has_changed(site, sql):
    def skip_the_copy():
        from django_snowflake.widening.steps import Widening

        Widening._fill = lambda *args: None
        call_command(*WIDEN)

    with pytest.raises(RemoteError, match="were not copied"):
        site.process()(skip_the_copy)
    late = "CREATE INDEX late ON app_post (parent_id, title)"
    with pytest.raises(RemoteError, match="has changed meanwhile"):
        site.process()(widen_with, "ANALYZE app_post", lambda: connection.cursor().execute(late))
    assert ("app_post.id",) in sql(NARROW)
    kill_after(site, "ANALYZE app_post")
    sql("DROP INDEX late")
    assert "--cancel first" in site.refusal(*WIDEN)


def test_a_long_transaction_is_named_and_holds_up_no_writer(site, sql, postgresql):
    process = site.process()
    with postgresql.connect(site.database["NAME"]) as holder, holder.transaction():
        holder.execute("SELECT FROM app_tag")
        process.send(call_command, *WIDEN)
        wait_for(lambda: f"process {holder.info.backend_pid} has locked app_tag" in process.log)
        for _ in range(50):
            sql("SET lock_timeout = 1000; INSERT INTO app_tag DEFAULT VALUES")
    process.receive()
    assert sql(NARROW) == []


def test_a_migration_is_recorded_only_if_all_of_it_is_done(site, postgresql):
    sql = set_up(site, postgresql)
    site.settings(DEFAULT_AUTO_FIELD=BIG_AUTO_FIELD)
    key = models.BigAutoField(
        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
    )
    wider = [migrations.AlterField(name, "id", key) for name in ("like", "vote", "tag", "post")]
    longer = migrations.AlterField("post", "title", models.CharField(max_length=30, default=""))
    indexed = migrations.AlterField(
        "like", "id", models.BigAutoField(primary_key=True, db_comment="x")
    )

    site.migration("0002_wider", *wider)
    output = site.manage(*WIDEN, "app.Like")
    assert "0002_wider stays pending, since it also holds: Alter field id on vote" in output
    assert ("app_like.id",) not in sql(NARROW) != []
    for operations in ([*wider, longer], [*wider[1:], indexed]):
        site.migration("0002_wider", *operations)
        assert "Move those operations to a later migration" in site.manage(*WIDEN)
    site.migration("0002_wider", longer)
    site.migration("0003_wider", *wider)
    assert "0003_wider stays pending, since it comes after app.0002" in site.manage(*WIDEN)
    site.manage("migrate", "app", "0002")
    assert "0003_wider is recorded" in site.manage(*WIDEN)


def test_labels_and_generic_keys(site, postgresql):
    site.settings(DEFAULT_AUTO_FIELD="django.db.models.AutoField")
    change(site, early=False, object_id="small")
    site.manage("migrate")
    site.process()(fill)
    assert "has 64 bits in its model" in site.refusal(*WIDEN, "app.Tag")
    assert "Give app_label" in site.refusal(*WIDEN, "app.Nope")
    assert "Give app_label" in site.refusal(*WIDEN, "app.Like.nope")
    assert "There is no database 'other'" in site.refusal(*WIDEN, "--database", "other")
    adopt(site)
    site.manage(*WIDEN)
    assert postgresql.sql(NARROW, site.database["NAME"]) == [("app_like.object_id",)]
    site.migration(
        "0003_id", migrations.AlterField("like", "object_id", models.PositiveBigIntegerField())
    )
    site.settings(BLOG=site.setting("BLOG") | {"object_id": "big"})
    assert "object_id on like, beyond its width" in site.manage(*WIDEN)
    site.migration("0003_id", migrations.AlterField("like", "object_id", models.BigIntegerField()))
    assert "is recorded" in site.manage(*WIDEN)
    assert "no issues" in site.manage("check", "--database", "default")
    assert "No column is narrower" in site.manage(*WIDEN)


@on("sqlite", "mariadb")
def test_other_databases_are_told_what_to_use(site, vendor):
    assert ("so run migrate" if vendor == "sqlite" else "gh-ost") in site.refusal(*WIDEN)


def test_keys_are_not_widened_by_code_that_would_fill_them_with_snowflakes(site, postgresql):
    sql = set_up(site, postgresql)
    site.adopt()
    site.manage("makemigrations", "app")
    before = schemas.dump(site.database)
    for command in (WIDEN, (*WIDEN, "app.Tag"), ("migrate",)):
        assert "Take two deploys" in site.refusal(*command)
    assert schemas.dump(site.database) == before
    assert ("app_tag.id",) in sql(NARROW)


def test_keys_that_a_policy_hides_count_as_in_use(site, postgresql):
    sql = set_up(site, postgresql)
    site.adopt()
    site.manage("makemigrations", "app")
    site.use(hosted.limited_role(postgresql, site.database))
    for (table,) in sql("SELECT tablename FROM pg_tables WHERE tablename ~ '^app_'"):
        sql(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
    refusal = site.refusal("check", "--database", "default")
    assert "E010) These columns in the database 'default' are narrower" in refusal


def test_no_snapshot_from_before_the_copy_survives_to_the_swap(site, postgresql):
    change(site, early=False, object_id="small")
    site.manage("migrate")
    site.process()(fill)
    site.settings(BLOG=site.setting("BLOG") | {"object_id": "big"})
    process = site.process()
    with postgresql.connect(site.database["NAME"]) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        process.send(call_command, *WIDEN)
        wait_for(lambda: "Waiting for any transaction" in process.log)
        time.sleep(1)  # Without the wait, the swap would be over by now.
        found = reader.execute("SELECT object_id FROM app_like ORDER BY id").fetchall()
        assert found == [(1,), (2,), (1,)]
        reader.execute("COMMIT")
    process.receive()
    assert postgresql.sql(NARROW, site.database["NAME"]) == []


def test_the_projects_isolation_level_and_timeouts_do_not_abort_it(site, sql, postgresql):
    sql("INSERT INTO app_post (title) SELECT 'old' FROM generate_series(1, 9000)")
    site.use(site.database | {"OPTIONS": {"isolation_level": 3}})  # Repeatable read.
    name = site.database["NAME"]
    sql(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")

    def update_a_row_that_is_about_to_be_copied():
        with connection.Database.connect(**connection.get_connection_params()) as other:
            other.execute("UPDATE app_post SET title = 'new' WHERE id = 1")
        kept.seen.clear()  # So that this happens in every transaction of the copy.

    site.process()(
        widen_with, "FROM pg_rewrite\n    WHERE", update_a_row_that_is_about_to_be_copied
    )
    assert sql(NARROW) == []


def test_prepared_statements_are_refused_since_they_would_go_on_failing(site, sql, postgresql):
    site.use(site.database | {"OPTIONS": {"server_side_binding": True, "prepare_threshold": 0}})
    assert "Remove prepare_threshold" in site.refusal(*WIDEN)
    prepared = site.process()
    prepared(lambda: app.Post.objects.get(pk=1).pk)
    site.use(site.database | {"OPTIONS": {"server_side_binding": True}})
    unprepared = site.process()
    unprepared(lambda: [app.Post.objects.get(pk=1).pk for _ in range(10)])
    site.manage(*WIDEN)
    assert unprepared(lambda: app.Post.objects.get(pk=1).pk) == 1
    for _ in range(3):
        with pytest.raises(RemoteError, match="cached plan must not change result type"):
            prepared(lambda: app.Post.objects.get(pk=1).pk)
    assert prepared(lambda: connection.close() or app.Post.objects.get(pk=1).pk) == 1
