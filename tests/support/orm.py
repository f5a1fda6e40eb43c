from django.db import connections


def statements(queries):
    return [query["sql"].split()[0] for query in queries]


def upsert(manager, objs, unique, updated):
    targeted = connections[manager.db].features.supports_update_conflicts_with_target
    return manager.bulk_create(
        objs,
        update_conflicts=True,
        update_fields=[updated],
        unique_fields=[unique] if targeted else None,
    )
