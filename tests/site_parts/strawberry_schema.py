import strawberry
import strawberry_django

from app.models import Post


@strawberry_django.type(Post, fields=["id", "title"])
class PostType:
    pass


@strawberry.type
class Query:
    post: PostType = strawberry_django.field()


schema = strawberry.Schema(Query)
