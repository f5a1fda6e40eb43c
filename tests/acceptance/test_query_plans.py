from django_snowflake import Layout
from tests.conftest import on
from tests.support.remote import app


@on("postgresql")
def test_time_lookups_use_the_primary_key_index_on_a_million_rows(site, postgresql):
    site.migrate()
    first, minute = Layout().min_id("2022-01-01T00:00Z"), 60_000 << 22
    postgresql.sql(
        f"INSERT INTO app_post SELECT {first} + n * {2 * minute}, '' "
        "FROM generate_series(0::bigint, 999999) n; ANALYZE app_post",
        site.database["NAME"],
    )
    process = site.process()

    def explain(condition):
        rows = app.Post.objects.filter(**condition)
        return rows.explain(), rows.count()

    for lookup, value, rows in [
        ("gte", "2025-10-20T00:00Z", 640),
        ("lt", "2022-01-01T01:00Z", 30),
        ("exact", "2023-01-01T00:02Z", 1),
        ("range", ("2023-01-01T00:00Z", "2023-01-01T01:00Z"), 31),
        ("date", "2023-06-01", 720),
        ("year", 2024, 366 * 720),
    ]:
        plan, count = process(explain, {f"id__created_at__{lookup}": value})
        assert count == rows
        assert "app_post_pkey" in plan
        assert "Index Cond" in plan
        assert "Filter" not in plan
