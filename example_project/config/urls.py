from django.contrib import admin
from django.urls import include, path, re_path
from rest_framework.routers import DefaultRouter

from board import api, views

router = DefaultRouter()
router.register("posts", api.PostViewSet)
router.register("comments", api.CommentViewSet)
router.register("tags", api.TagViewSet)

urlpatterns = [
    path("", views.index),
    path("notes/", views.share, name="share"),
    path("notes/<snowflake_public:public_id>/", views.note, name="note"),
    re_path("^note", views.mistyped_link),
    path("api/", include(router.urls)),
    path("admin/", admin.site.urls),
]
