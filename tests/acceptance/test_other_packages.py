"""Packages that need an app, a server or a schema of their own."""

import sys

from tests.conftest import on
from tests.support.blog import change
from tests.support.remote import app

CONTRIB = ["django.contrib.auth", "django.contrib.contenttypes"]


@on("postgresql")
def test_pghistory_reverts_a_row_that_has_a_public_id(site):
    site.settings(INSTALLED_APPS=[*CONTRIB, "pghistory", "pgtrigger", "django_snowflake", "app"])
    site.snowflake(PUBLIC_ID_KEYS="k" * 32)
    site.models("tracked")
    site.manage("makemigrations", "app")
    site.manage("migrate")

    def scenario():
        post = app.Post.objects.create(title="first")
        app.Post.objects.update(title="second")
        reverted = post.events.earliest("pgh_id").revert()
        return reverted.public_id == post.public_id, app.Post.objects.get().title

    assert site.process()(scenario) == [True, "first"]


def test_elasticsearch_dsl_maps_the_auto_field(site):
    site.settings(KEY="auto", HAS_DEFAULT=False)
    site.models("declared_auto_field")

    def mapped():
        from django_elasticsearch_dsl import Document

        return Document.to_field("id", app.Post._meta.pk).to_dict()

    assert site.process(PYTHONWARNINGS="ignore")(mapped) == {"type": "long"}


def test_yasg_gives_an_id_one_type_in_the_path_and_in_the_body(site):
    site.settings(
        INSTALLED_APPS=[*CONTRIB, "rest_framework", "drf_yasg", "django_snowflake", "app"]
    )

    def types():
        from django.urls import path
        from drf_yasg import generators, openapi
        from rest_framework import generics, serializers

        post = app.Post

        class PostSerializer(serializers.ModelSerializer):
            class Meta:
                model, fields = post, ["id"]

        class View(generics.RetrieveAPIView):
            queryset, serializer_class = post.objects.all(), PostSerializer

        generator = generators.OpenAPISchemaGenerator(
            openapi.Info("", "1"), patterns=[path("posts/<pk>/", View.as_view())]
        )
        schema = generator.get_schema(public=True)
        (item,) = schema["paths"].values()
        return item["parameters"][0]["type"], schema["definitions"]["Post"]["properties"]["id"][
            "type"
        ]

    assert site.process(PYTHONWARNINGS="ignore")(types) == ["string", "string"]
    for numbers in ({"LAYOUT": "js53"}, {"DRF_STRING_IDS": False}):
        site.settings(SNOWFLAKE=numbers)
        assert site.process(PYTHONWARNINGS="ignore")(types) == ["integer", "integer"]


def test_no_library_is_imported_only_to_be_adapted(site):
    site.settings(INSTALLED_APPS=["django.contrib.contenttypes", "django_snowflake", "app"])
    imported = site.process(NEW_INTERPRETER="1")(lambda: list(sys.modules))
    assert not {"strawberry", "drf_yasg"} & set(imported)


def test_strawberry_gives_a_generic_relations_object_id_the_type_id(site):
    change(site, early=True)
    site.settings(INSTALLED_APPS=[*site.setting("INSTALLED_APPS"), "strawberry_django"])

    def schema():
        import strawberry
        import strawberry_django

        here = {"__module__": "app.models"}
        like = strawberry_django.type(app.Like, fields=["object_id"])(type("Like", (), here))
        vote = strawberry_django.type(app.Vote, fields=["post_number"])(type("Vote", (), here))
        query = type("Query", (), here | {"__annotations__": {"like": like, "vote": vote}})
        return str(strawberry.Schema(strawberry.type(query)))

    printed = site.process()(schema)
    assert ("objectId: ID!" in printed, "postNumber: Int!" in printed) == (True, True)
