"""Queries through graphene-django, which cannot share an environment with strawberry."""

import json

import django
from django.conf import settings
from django.db import models

settings.configure(
    INSTALLED_APPS=["django_snowflake", "graphene_django"], SNOWFLAKE={"PUBLIC_ID_KEYS": "k" * 32}
)
django.setup()


def main():
    import graphene
    from graphene_django import DjangoObjectType

    from django_snowflake.fields import SnowflakeField
    from django_snowflake.public import PublicIdField

    class Post(models.Model):
        id = SnowflakeField()
        other = SnowflakeField(primary_key=False, null=True, auto=False)
        public_id = PublicIdField("post")

        class Meta:
            app_label = "app"

    class PostType(DjangoObjectType):
        class Meta:
            model, fields = Post, "__all__"

    ids = [2136426524246990944 + n for n in range(3)]

    class Query(graphene.ObjectType):
        posts = graphene.List(PostType, resolver=lambda *args: [Post(id=id_) for id_ in ids])

    schema = graphene.Schema(Query)
    assert "  id: ID!\n  other: ID\n" in str(schema), schema
    sent = json.dumps(schema.execute("{ posts { id } }").data)
    assert json.loads(sent) == {"posts": [{"id": str(id_)} for id_ in ids]}, sent


main()
