"""Logical shards on PostgreSQL servers, and moving one of them."""

import os
import signal
import time

import psycopg
import pytest
from django.core.management import call_command
from django.core.paginator import Paginator
from django.db import connections
from django.db.models import Count

from tests.support import sharded
from tests.support.hosted import limited_role
from tests.support.process import RemoteError
from tests.support.remote import app, kept
from tests.support.row_writers import await_more_rows, start_writing, stop_writing
from tests.support.servers import Postgres, wait_for

USER, NEIGHBOUR = 23, 10  # On the shards 9 and 10, in the west.
SHARDS = {"0-6": "east", "7-13": "west"}
MOVED = {"0-6": "east", "7-8": "west", "9": "north", "10-13": "west"}
MOVE = ("snowflake_shard", "move", 9, "--to", "north")
STEPS = ["_prepare_target", "_stop_writes", "run", "_set_held", "_copy", "_move_function"]


@pytest.fixture(params=["sharded", "instagram"])
def servers(request, site):
    with Postgres() as east, Postgres() as west:
        sharded.set_up(site, east.settings, west.settings, request.param, SHARDS)
        north = east.new_database()
        site.settings(DATABASES=site.setting("DATABASES") | {"north": north})
        site.snowflake(LEASE_TTL=1)
        yield east, west, north["NAME"]


def write(user):
    photo = app.Photo.objects.create(user_id=user, title="tab\there")
    photo.albums.create(user_id=user)
    return photo.comments.create().id


def move_until_killed_after(step):
    from django_snowflake.sharding.moving import Move
    from django_snowflake.sharding.rows import TableCopy

    owner = TableCopy if step == "run" else Move
    stock = getattr(owner, step)
    setattr(owner, step, lambda *a, **k: (stock(*a, **k), os.kill(os.getpid(), signal.SIGKILL)))
    call_command(*MOVE)


def kill_a_move(site, step):
    mover = site.process()
    mover.send(move_until_killed_after, step)
    assert mover.popen.wait(120) == -signal.SIGKILL, mover.log


def contents(alias):
    """Straight from the tables, whatever the records say."""
    from django.db.models import QuerySet

    rows = {"Photo": "", "Album": "", "Comment": "photo__"}
    found = [
        list(
            QuerySet(getattr(app, name), using=alias)
            .filter(**{f"{path}user_id": USER})
            .order_by("id")
            .values()
        )
        for name, path in rows.items()
    ]
    links = QuerySet(app.Photo.albums.through, using=alias).filter(photo__user_id=USER)
    return [*found, sorted(links.values_list("photo", "album"))]


def test_one_server_down(site, servers):
    process = site.process()
    assert process(lambda: app.Photo.objects.create(user_id=USER).decoded_id.shard) == 9
    servers[1].crash()
    with pytest.raises(RemoteError, match="OperationalError"):
        process(write, USER)
    assert process(write, 5)
    servers[1].start()
    process(lambda: connections.close_all())
    assert process(write, USER)


def test_a_move_under_writers_that_is_killed_at_each_step(site, servers):
    west = servers[1]
    site.manage("migrate", "--database", "north")  # Too early: it records tables that it skips.
    west.sql(
        "ALTER TABLE app_photo RENAME title TO old; ALTER TABLE app_photo ADD title varchar(20)"
    )
    west.sql("ALTER TABLE app_photo DROP old")  # The columns now have another order than new ones.
    moving, staying, reader = site.processes(3)
    moving(start_writing, lambda: write(USER))
    staying(start_writing, lambda: write(NEIGHBOUR))
    await_more_rows([moving, staying])

    for step in STEPS:
        kill_a_move(site, step)
        await_more_rows([staying])
    before = reader(contents, "west")
    kill_a_move(site, "_delete")
    site.snowflake(SHARDS=MOVED)
    assert "Shard 9 is in north" in site.manage(*MOVE)
    staying(stop_writing)
    acknowledged, errors = moving(
        lambda: (kept.stop.set(), kept.thread.join(), kept.ids, kept.errors)[2:]
    )
    assert {error.partition("(")[0] for error in errors} <= {"ProgrammingError", "ShardError"}
    assert (reader(contents, "north"), reader(contents, "west")) == (before, [[]] * 4)
    assert [row["id"] for row in before[2]] == acknowledged
    assert "where it belongs" in site.manage("snowflake_shard", "audit")

    with pytest.raises(RemoteError, match="ShardError"):
        reader(lambda: app.Photo.objects.filter(user_id=USER).count())  # It has the old map.
    with pytest.raises(psycopg.Error, match="has been moved"):
        west.sql(f"INSERT INTO app_album (id, user_id) VALUES ({before[1][0]['id']}, {USER})")
    assert site.process()(write, USER) > max(acknowledged)


@pytest.mark.parametrize("servers", ["instagram"], indirect=True)
def test_a_bad_copy_deletes_nothing_and_a_move_can_be_cancelled(site, servers):
    east, _, north = servers
    process = site.process()
    process(write, USER)
    before = process(contents, "west")
    kill_a_move(site, "_prepare_target")
    east.sql("ALTER TABLE app_photo ALTER title TYPE char(20)", north)  # It pads its values.
    assert "differs from the original" in site.refusal(*MOVE)
    assert "on its way to 'north'" in site.refusal("snowflake_shard", "move", 9, "--to", "east")
    east.sql("ALTER TABLE app_photo ALTER title TYPE varchar(20)", north)
    kill_a_move(site, "_move_function")
    assert "Cancelling" in site.manage("snowflake_shard", "move", 9, "--to", "west")
    assert (process(contents, "west"), process(contents, "north")) == (before, [[]] * 4)
    assert site.process()(write, USER)


one_layout = pytest.mark.parametrize("servers", ["sharded"], indirect=True)
COUNTING = """
    ALTER TABLE app_photo ADD comment_count int NOT NULL DEFAULT 0;
    CREATE TABLE audit (what text);
    CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        UPDATE app_photo SET comment_count = comment_count + 1 WHERE id = NEW.photo_id;
        INSERT INTO audit VALUES (TG_OP);
        RETURN NULL;
    END $$;
    CREATE TRIGGER count AFTER INSERT OR DELETE ON app_comment FOR EACH ROW EXECUTE FUNCTION tally()
"""


@pytest.fixture
def ends(site, servers):
    """SQL in the source, and in the target, which has its tables."""
    east, west, north = servers
    kill_a_move(site, "_prepare_target")
    return west.sql, lambda statement: east.sql(statement, north)


@one_layout
def test_the_projects_triggers_do_not_fire_for_moved_rows(site, ends):
    west, north = ends
    west(COUNTING), north(COUNTING)
    site.process()(write, USER)
    for step in ("run", "_copy", "_delete"):
        kill_a_move(site, step)
    site.manage(*MOVE)
    assert north("SELECT comment_count FROM app_photo") == [(1,)]
    assert (west("TABLE audit"), north("TABLE audit")) == ([("INSERT",)], [])


@one_layout
def test_a_trigger_that_cannot_be_silenced_is_refused_before_writes_stop(site, servers, ends):
    east, north = servers[0], ends[1]
    north(f"{COUNTING}; ALTER TABLE app_comment ENABLE ALWAYS TRIGGER count")
    assert "trigger count of app_comment is set to ALWAYS" in site.refusal(*MOVE)
    north("ALTER TABLE app_comment ENABLE TRIGGER count")
    databases = site.setting("DATABASES")
    site.settings(DATABASES=databases | {"north": limited_role(east, databases["north"])})
    advice = "GRANT SET ON PARAMETER" if east.version >= 15 else "only a superuser may"
    assert advice in site.refusal(*MOVE)
    assert site.process()(write, USER)


@one_layout
def test_with_triggers_silenced_no_foreign_key_is_broken(site, ends):
    west, north = ends
    west(COUNTING), north(COUNTING)
    mine, theirs = (site.process()(write, user) for user in (USER, NEIGHBOUR))
    for one, other, end in [(mine, theirs, "north"), (theirs, mine, "west")]:
        west(
            "SET django_snowflake.moving = on; UPDATE app_comment "
            f"SET quoted_id = CASE WHEN id = {one} THEN {other} END"
        )
        assert f"In '{end}', the move would break the foreign key" in site.refusal(*MOVE)
        assert len(west("TABLE app_comment")) == 2


@one_layout
def test_the_tables_are_verified_together_at_the_end(site, ends):
    site.process()(write, USER)

    def change_an_earlier_table_meanwhile():
        from django_snowflake.sharding.rows import TableCopy

        def run(copy, report, original=TableCopy.run):
            original(copy, report)
            if copy.name == "app_comment":
                connections["north"].cursor().execute("UPDATE app_photo SET title = ''")

        TableCopy.run = run
        call_command(*MOVE)

    with pytest.raises(RemoteError, match="copy of app_photo differs"):
        site.process()(change_an_earlier_table_meanwhile)


@one_layout
def test_a_column_named_r_hides_no_other_and_counters_go_on(site, ends):
    north = ends[1]
    for sql in ends:
        sql("ALTER TABLE app_photo ADD r int, ADD n int GENERATED ALWAYS AS IDENTITY, ADD s serial")
    for _ in range(3):
        site.process()(write, USER)
    north("ALTER TABLE app_photo ALTER title TYPE char(20)")
    assert "differs from the original" in site.refusal(*MOVE)
    north("ALTER TABLE app_photo ALTER title TYPE varchar(20)")
    site.manage(*MOVE)
    site.snowflake(SHARDS=MOVED)
    site.process()(write, USER)
    assert north("SELECT n, s FROM app_photo ORDER BY id") == [(n, n) for n in (1, 2, 3, 4)]


@one_layout
def test_a_process_with_the_old_map_gets_no_answer_but_its_other_shards_go_on(site, servers):
    stale = site.process()

    @stale
    def _():
        write(USER), write(NEIGHBOUR)
        kept.rows = app.Photo.objects.filter(user_id=USER).order_by("pk")
        kept.photo, kept.comment = kept.rows.get(), kept.rows.get().comments.get()

    mover = site.process()
    mover.send(call_command, *MOVE)

    def count_until_refused():
        """Without the move's wait, the rows would be gone before this process read the record."""
        from django_snowflake.sharding import ShardError

        for _ in range(3000):
            try:
                assert kept.rows.count() == 1
            except ShardError:
                return True
            time.sleep(0.01)
        return False

    assert stale(count_until_refused)
    mover.receive()
    for attempt in [
        lambda: kept.rows.distinct().count(),
        lambda: kept.rows[:5].count(),
        lambda: kept.rows.annotate(n=Count("comments")).count(),
        lambda: Paginator(kept.rows.distinct(), 10).page(1),
        lambda: kept.rows.order_by().union(kept.rows.order_by()).count(),
        lambda: kept.rows.update(title=""),
        lambda: kept.photo.albums.clear(),
        lambda: kept.photo.save(),
        lambda: kept.photo.delete(),
        lambda: kept.comment.delete(),
        lambda: app.Invoice(id=kept.photo.id, user_id=USER).delete(),
    ]:
        with pytest.raises(RemoteError, match="ShardError"):
            stale(attempt)
    assert stale(lambda: app.Photo.objects.get(user_id=NEIGHBOUR).delete()[0]) == 3


@one_layout
def test_a_move_gives_way_says_whom_it_waits_for_and_admits_no_second(site, servers):
    west = servers[1]
    mover = site.process()
    with west.connect() as holder, holder.transaction():
        holder.execute("INSERT INTO app_album VALUES (7, 7)")
        mover.send(call_command, *MOVE)
        waiting = f"process {holder.info.backend_pid} has locked app_album"
        wait_for(lambda: waiting in mover.log)
        for number in range(1, 40):  # One that queued behind the move for a second would fail.
            west.sql(
                f"SET lock_timeout = 1000; INSERT INTO app_album VALUES ({number << 11 | 8}, 8)"
            )
            time.sleep(0.03)
        assert "Another move" in site.refusal("snowflake_shard", "move", 8, "--to", "east")
        mover.kill()
        wait_for(lambda: not west.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"), 5)


@one_layout
def test_both_ends_refuse_every_write_to_a_shard_that_is_not_theirs(site, ends):
    west, north = ends
    site.process()(write, USER)
    kill_a_move(site, "_stop_writes")
    for statement in (
        "UPDATE app_comment SET text = ''",
        "UPDATE app_comment SET id = id + 1",  # Into the neighbour's shard.
        "DELETE FROM app_comment",
        "INSERT INTO app_album VALUES (9, 9)",
    ):
        with pytest.raises(psycopg.Error, match="is being moved"):
            west(statement)
    site.manage(*MOVE)
    with pytest.raises(psycopg.Error, match="is being moved"):
        north("INSERT INTO app_album VALUES (8, 8)")


@one_layout
def test_a_move_cannot_be_cancelled_once_the_shard_has_arrived(site, ends):
    west, north = ends
    site.process()(write, USER)
    kill_a_move(site, "_delete")
    assert "has arrived" in site.refusal("snowflake_shard", "move", 9, "--to", "west")
    assert (len(west("TABLE app_photo")), len(north("TABLE app_photo"))) == (0, 1)


@one_layout
def test_the_admin_names_a_database_that_is_down(site, servers):
    process = site.process()
    id_ = process(write, USER)
    servers[1].crash()

    @process
    def _():
        client = sharded.admin_client()
        for path in ("photo/?database=west", f"comment/{id_}/change/", f"comment/{id_}/delete/"):
            page = client.get(f"/admin/app/{path}")
            assert page.status_code == 503
            assert "The database west cannot be reached" in page.text
            assert '/?database=east">east' in page.text
        assert "west could not be searched" in client.get("/admin/app/photo/?q=9", follow=True).text


@one_layout
def test_a_table_that_would_stay_behind_is_refused_before_writes_stop(site, ends):
    west = ends[0]
    site.process()(write, USER)
    west("CREATE TABLE views (photo bigint REFERENCES app_photo ON DELETE CASCADE)")
    west("INSERT INTO views SELECT id FROM app_photo")
    assert "views refers to sharded rows" in site.refusal(*MOVE)
    assert len(west("TABLE views")) == 1
    assert site.process()(write, USER)


UNKNOWN_KINDS = [
    (
        "ALTER TABLE app_album ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
        "ALTER TABLE app_album DISABLE ROW LEVEL SECURITY",
        "app_album has row-level security",
    ),
    *(
        (
            f"ALTER TABLE app_comment ADD CONSTRAINT k FOREIGN KEY (quoted_id) {key}",
            "ALTER TABLE app_comment DROP CONSTRAINT k",
            "app_comment has the constraint k",
        )
        for key in (
            "REFERENCES app_comment",
            "REFERENCES app_comment ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED",
        )
    ),
    ("CREATE TABLE t () INHERITS (app_album)", "DROP TABLE t", "app_album is partitioned, inh"),
    ("ALTER TABLE app_notice SET UNLOGGED", "ALTER TABLE app_notice SET LOGGED", "is unlogged"),
    ("CREATE PUBLICATION p FOR TABLE app_album", "DROP PUBLICATION p", "in the publication p"),
    ("CREATE POLICY p ON app_album USING (true)", "DROP POLICY p ON app_album", "the policy p"),
    ("ALTER TABLE app_album ADD file oid", "ALTER TABLE app_album DROP file", "holds OIDs"),
    (
        "CREATE SEQUENCE s; ALTER TABLE app_album ADD n int DEFAULT nextval('s')",
        "ALTER TABLE app_album DROP n; DROP SEQUENCE s",
        "a sequence that it does not own",
    ),
    (
        f"{COUNTING}; ALTER TABLE app_album ADD CONSTRAINT d UNIQUE (user_id) DEFERRABLE",
        "ALTER TABLE app_album DROP CONSTRAINT d",
        "app_album has the constraint d",
    ),
]


@one_layout
def test_a_table_that_is_not_known_to_be_safe_is_refused_at_either_end(site, ends):
    writer = site.process()
    for change, undo, refusal in UNKNOWN_KINDS:
        for sql in ends:
            sql(change)
            output = site.refusal(*MOVE)
            assert (refusal in output, "Citus" in output) == (True, True), output
            sql(undo)
        assert writer(lambda: app.Photo.objects.create(user_id=USER).pk)


@one_layout
def test_list_and_audit_never_count_through_a_policy(site, servers):
    west, databases = servers[1], site.setting("DATABASES")
    site.process()(write, USER)
    site.settings(
        DATABASES=databases | {"west": limited_role(west, databases["west"], role="reader")}
    )
    west.sql("ALTER TABLE app_photo ENABLE ROW LEVEL SECURITY")
    for action in ("list", "audit"):
        assert "row-level security can hide rows" in site.refusal("snowflake_shard", action)


@one_layout
def test_the_copy_is_exact_whatever_each_end_prints_and_keeps_every_rule(site, servers, ends):
    west, north = ends
    for sql in ends:
        sql("ALTER TABLE app_photo ADD f real DEFAULT 1234567, ADD t timestamptz DEFAULT now()")
        sql("ALTER ROLE postgres SET extra_float_digits = 0")
    databases = site.setting("DATABASES")
    site.settings(DATABASES=databases | {"north": databases["north"] | {"TIME_ZONE": "Asia/Seoul"}})
    site.process()(write, USER)
    west("CREATE UNIQUE INDEX ON app_photo (title, user_id)")
    assert "a unique index USING btree (title, user_id)" in site.refusal(*MOVE)
    north("CREATE UNIQUE INDEX named_otherwise ON app_photo (title, user_id)")
    site.manage(*MOVE)
    assert north("SELECT f::int FROM app_photo") == [(1234567,)]


@one_layout
def test_a_row_whose_primary_key_is_no_id_moves_too(site, ends):
    site.process()(lambda: app.Profile.objects.create(user_id=USER).pk)
    site.manage(*MOVE)
    assert [len(sql("TABLE app_profile")) for sql in ends] == [0, 1]


@one_layout
def test_a_move_that_names_the_wrong_thing_or_meets_another_schema_changes_nothing(site, ends):
    west, north = ends
    writer = site.process()
    writer(write, USER)
    assert "There is no shard 14" in site.refusal("snowflake_shard", "move", 14, "--to", "north")
    assert "no database 'south'" in site.refusal("snowflake_shard", "move", 9, "--to", "south")
    for sql, refusal in ((west, "records disagree"), (north, "belongs to another project")):
        sql("UPDATE django_snowflake_shard SET value = replace(value, '1 14', '1 99')")
        assert refusal in site.refusal(*MOVE)
        sql("UPDATE django_snowflake_shard SET value = replace(value, '1 99', '1 14')")
    west("ALTER TABLE app_photo ADD note text")
    assert "app_photo lacks the column note" in site.refusal(*MOVE)
    writer(write, USER)
    assert [len(sql("TABLE app_photo")) for sql in ends] == [2, 0]
