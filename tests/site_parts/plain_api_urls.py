from django.http import HttpResponse
from django.urls import path
from rest_framework import routers, serializers, viewsets

from app.models import Comment, Post


class PostSerializer(serializers.ModelSerializer):
    class Meta:
        model, fields = Post, "__all__"


class CommentSerializer(serializers.ModelSerializer):
    class Meta:
        model, fields = Comment, "__all__"


class Posts(viewsets.ModelViewSet):
    queryset, serializer_class = Post.objects.order_by("pk"), PostSerializer


class Comments(viewsets.ModelViewSet):
    queryset, serializer_class = Comment.objects.order_by("pk"), CommentSerializer


router = routers.SimpleRouter()
router.register("posts", Posts)
router.register("comments", Comments)
urlpatterns = [path("", lambda request: HttpResponse("A page.")), *router.urls]
