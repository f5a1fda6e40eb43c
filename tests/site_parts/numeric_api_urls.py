from rest_framework import serializers

from app.models import Like, Post, Vote
from django_snowflake.rest_framework import SnowflakeModelSerializer, SnowflakeRelatedField


class Supply(serializers.ModelSerializer):
    class Meta:
        model, exclude = Post, ["parent"]


class Narrowed(serializers.ModelSerializer):
    poll = SnowflakeRelatedField(read_only=True)

    class Meta:
        model, fields = Vote, ["poll", "post_number"]


class Linked(serializers.HyperlinkedModelSerializer):
    class Meta:
        model, fields = Post, "__all__"


class ByHand(SnowflakeModelSerializer):
    parent = serializers.PrimaryKeyRelatedField(read_only=True)
    key = serializers.IntegerField(source="parent.pk")

    class Meta:
        model, fields = Post, ["id", "parent", "key", "tags"]


class Described(serializers.PrimaryKeyRelatedField):
    def to_representation(self, value):
        return f"post {value.pk}"


class OwnRelations(serializers.ModelSerializer):
    serializer_related_field = Described
    parent = Described(read_only=True)

    class Meta:
        model, fields = Post, ["parent", "tags"]


class Liked(serializers.ModelSerializer):
    class Meta:
        model, fields = Like, ["object_id"]


urlpatterns = []
