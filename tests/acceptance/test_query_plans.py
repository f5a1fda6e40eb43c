from django_snowflake import Layout
from tests.conftest import on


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
    for lookup, rows in [
        ("__gte='2025-10-20T00:00Z'", 640),
        ("__lt='2022-01-01T01:00Z'", 30),
        ("='2023-01-01T00:02Z'", 1),
        ("__range=('2023-01-01T00:00Z', '2023-01-01T01:00Z')", 31),
        ("__date='2023-06-01'", 720),
        ("__year=2024", 366 * 720),
    ]:
        query = f"Post.objects.filter(id__created_at{lookup})"
        plan, count = process(f"{query}.explain(), {query}.count()")
        assert count == rows
        assert "app_post_pkey" in plan
        assert "Index Cond" in plan
        assert "Filter" not in plan
