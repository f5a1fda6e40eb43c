import os

from django.http import JsonResponse
from django.urls import include, path

from django_snowflake import next_id

urlpatterns = [
    path("", lambda request: JsonResponse({"pid": os.getpid(), "id": next_id()})),
    path("", include("app.health")),
    path("", include("app.metrics")),
]
