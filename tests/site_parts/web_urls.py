import os
import time

from django.http import JsonResponse
from django.urls import path

from app.models import Post
from django_snowflake import next_id


def view(request):
    ids = [Post.objects.create().id] + [next_id() for _ in range(2000)]
    time.sleep(0.01)
    return JsonResponse({"pid": os.getpid(), "ids": ids})


urlpatterns = [path("", view)]
